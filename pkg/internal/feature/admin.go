package feature

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/admin/kubeclient"
	"github.com/warren-operator/warren/pkg/internal/admin/leftover"
	"github.com/warren-operator/warren/pkg/internal/hub/accesspolicy"
	"github.com/warren-operator/warren/pkg/internal/hub/provider"
	"github.com/warren-operator/warren/pkg/internal/hub/providerapi"
)

// Target is one feature in one spoke, as `warren status` and `warren check` see it.
type Target struct {
	Feature Description
	Hub     kubeclient.Hub
	Spoke   kubeclient.Spoke
}

// State returns the state in which the hub reports the feature in the spoke.
func (t Target) State() v1alpha1.FeatureState {
	return kubeclient.FeatureState(t.Spoke.Member, t.Feature.Name)
}

// Summary is what `warren status` shows of one feature in one spoke.
type Summary struct {
	// Objects counts the objects that the feature serves.
	Objects int
	Failing []Failing
	// Rows go into the feature's StatusTable.
	Rows []Row
}

// Count counts an object, and lists it as failing if the Ready condition in its status is False.
func (s *Summary) Count(object client.Object) {
	s.Objects++
	var decoded struct {
		Status struct{ Conditions []metav1.Condition }
	}
	encoded, err := json.Marshal(object)
	utilruntime.Must(cmp.Or(err, json.Unmarshal(encoded, &decoded))) // The object was decoded from JSON.
	if ready := meta.FindStatusCondition(decoded.Status.Conditions, v1alpha1.ConditionReady); ready != nil && ready.Status == metav1.ConditionFalse {
		s.Fail(object, *ready)
	}
}

// Fail lists an object, whose kind must be set, as failing for the reason that a condition gives.
func (s *Summary) Fail(object client.Object, why metav1.Condition) {
	s.Failing = append(s.Failing, Failing{
		Kind: object.GetObjectKind().GroupVersionKind().Kind, Namespace: object.GetNamespace(), Name: object.GetName(), Reason: why.Reason, Message: why.Message,
	})
}

// Failing is an object that does not work.
type Failing struct {
	// Cluster is empty for an object on the hub. A feature need not set it.
	Cluster   string `json:"cluster,omitempty"`
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
	Reason    string `json:"reason"`
	Message   string `json:"message"`
}

// Table is a feature's own table in `warren status`.
type Table struct {
	// Key is the field under which `-o json` prints the rows.
	Key      string
	Headings []string
}

// Row is one row of a Table. `-o json` prints its fields.
type Row interface {
	// Cells returns the text under each of the table's headings.
	Cells() []string
}

// AdminSettings repeat the hub's settings for a command that calls the providers itself.
type AdminSettings struct {
	APIURL string
	// API decides whether the provider's client may write; see providerapi.ForCommand.
	API                      providerapi.Settings
	ClusterResourceNamespace string
	// IngressClasses are the classes that `warren check` is asked to preview.
	IngressClasses []string
	// Prunes is set for `warren prune`, which also searches parts of a provider's API that the hub may not be using.
	Prunes bool
	// Since is when the command began. Listings from then on are shared, so that a credential's budget is spent once.
	Since time.Time
}

// Admin is a feature's part in `warren check` and `warren prune`. Each field may be nil, but a feature with an API needs a Verifier.
type Admin struct {
	// Check tests the feature in a spoke that has answered. It only reads.
	Check func(ctx context.Context, target Target, found *Findings)
	// CheckSignIn tests whether a ProviderAccount's credential can enforce the hub's AccessPolicies, of which there is at least one.
	CheckSignIn func(ctx context.Context, account *v1alpha1.ProviderAccount, credential string, policies accesspolicy.Set, found *Findings)
	Verifier    provider.Verifier
	Leftovers   *leftover.Provider
}

// Result is how a check went.
type Result string

// The results. Only Failed makes `warren check` fail.
const (
	Passed  Result = "ok"
	Warning Result = "warning"
	Skipped Result = "skipped"
	Failed  Result = "failed"
)

// The checks that features share with the rest of `warren check`. A feature may name further ones.
const (
	CheckPermissions    = "permissions"
	CheckCRDs           = "crds"
	CheckCredential     = "credential"
	CheckTakeover       = "takeover"
	CheckAccessPolicies = "sign-in"
)

// Finding is the outcome of one check.
type Finding struct {
	// Cluster is empty for the hub.
	Cluster string `json:"cluster,omitempty"`
	Check   string `json:"check"`
	Result  Result `json:"result"`
	// Message gives the cause and the remedy, unless the check passed.
	Message string `json:"message"`
}

// Findings collects the findings about one cluster.
type Findings struct {
	Cluster string
	All     []Finding
}

// Add records the outcome of a check.
func (f *Findings) Add(check string, result Result, format string, args ...any) {
	f.All = append(f.All, Finding{Cluster: f.Cluster, Check: check, Result: result, Message: fmt.Sprintf(format, args...)})
}

// HasFailed reports whether a check has failed so far. Permissions are checked before any feature's Check is called.
func (f *Findings) HasFailed(check string) bool {
	return slices.ContainsFunc(f.All, func(found Finding) bool { return found.Check == check && found.Result == Failed })
}
