package fleet

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	mcmanager "sigs.k8s.io/multicluster-runtime/pkg/manager"

	"github.com/warren-operator/warren/pkg/internal/hublease"
	"github.com/warren-operator/warren/pkg/internal/kubeconfig"
)

// Options configure a Fleet. Only Namespace is required.
type Options struct {
	// Namespace is the one on the hub that holds Secrets, MemberClusters and Leases.
	Namespace string
	// ReplicaName is shown as a cluster's owner. It defaults to the hostname,
	// and need not be unique.
	ReplicaName string
	// HeartbeatAnnotations are added to the replica's heartbeat Lease, to tell tools how the replica is configured.
	HeartbeatAnnotations map[string]string
	// LeaseDuration is how long a replica may be silent before its clusters are
	// taken: at least a second. It defaults to five.
	LeaseDuration time.Duration
	// Concurrency is how many objects of one cluster a controller works on at
	// once. It defaults to four.
	Concurrency int
	// TargetNamespaces, if any, are the only ones served in any cluster.
	TargetNamespaces []string
	// HubID, if set, is 16 hexadecimal digits that the Fleet writes to a Lease in each cluster. A Fleet with another HubID
	// then leaves the cluster alone, unless this ID is among its FormerHubIDs.
	HubID        string
	FormerHubIDs []string
	// Sources are read besides the kubeconfig Secrets in Namespace.
	Sources []Source
	// InstallCRD says whether the Fleet may create a CRD or, if it exists, bring
	// it up to date. By default it may.
	InstallCRD func(crd *apiextensionsv1.CustomResourceDefinition, exists bool) bool
	// ParseKubeconfig turns a Secret's content into a client configuration. Its
	// errors are shown on the MemberCluster. The default accepts only inline
	// credentials, runs nothing and reads no file.
	ParseKubeconfig func([]byte) (*rest.Config, error)
	// Relay, if set, points the configuration of a cluster that dials out at that cluster's relay. Without it such a cluster is not served.
	Relay func(cluster string, config *rest.Config)
	// Transform, if set, returns what to cache of an object that arrives from a cluster. It may change the object.
	Transform func(client.Object) client.Object
	// ReaderFailOnMissingInformer makes a cluster's cached client refuse a kind that no running controller watches, with
	// cache.ErrResourceNotCached. By default the first read of such a kind starts a watch, as in controller-runtime.
	ReaderFailOnMissingInformer bool
	// Manager configures the hub's manager. Its scheme also serves the clusters.
	// The Fleet limits its cache to Namespace, decides which Secrets that holds, and turns leader election off.
	Manager mcmanager.Options
}

func (o *Options) complete() error {
	if o.ReplicaName == "" {
		hostname, err := os.Hostname()
		if err != nil {
			return fmt.Errorf("naming the replica: %w", err)
		}
		o.ReplicaName = hostname
	}
	o.LeaseDuration = cmp.Or(o.LeaseDuration, 5*time.Second)
	o.Concurrency = cmp.Or(o.Concurrency, 4)
	if o.InstallCRD == nil {
		o.InstallCRD = func(*apiextensionsv1.CustomResourceDefinition, bool) bool { return true }
	}
	if o.ParseKubeconfig == nil {
		o.ParseKubeconfig = func(data []byte) (*rest.Config, error) { return kubeconfig.Parse(data, kubeconfig.Policy{}) }
	}
	return o.Validate()
}

// Validate reports what New would refuse, with no call to the hub.
func (o *Options) Validate() error {
	var errs []error
	if problems := validation.IsDNS1123Label(o.Namespace); len(problems) > 0 {
		errs = append(errs, fmt.Errorf("the namespace %q is not a namespace's name", o.Namespace))
	}
	if problems := validation.IsDNS1123Subdomain(strings.ToLower(o.ReplicaName)); o.ReplicaName != "" && len(problems) > 0 {
		errs = append(errs, fmt.Errorf("the replica name %q must consist of letters, digits, '-' and '.'", o.ReplicaName))
	}
	if o.LeaseDuration != 0 && o.LeaseDuration < time.Second {
		errs = append(errs, fmt.Errorf("the lease duration %s must be at least 1s", o.LeaseDuration))
	}
	if o.HubID != "" && !hublease.IsHubID(o.HubID) {
		errs = append(errs, fmt.Errorf("the hub ID %q must be 16 hexadecimal digits", o.HubID))
	}
	for _, source := range o.Sources {
		if problems := validation.IsValidLabelValue(source.Name); len(problems) > 0 {
			errs = append(errs, fmt.Errorf("the source name %q must be a label's value", source.Name))
		}
	}
	if o.Concurrency < 0 {
		errs = append(errs, fmt.Errorf("the concurrency %d must be positive", o.Concurrency))
	}
	return errors.Join(errs...)
}
