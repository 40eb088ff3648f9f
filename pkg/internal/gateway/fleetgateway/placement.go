package fleetgateway

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/fleet"
	"github.com/warren-operator/warren/pkg/internal/conditions"
	"github.com/warren-operator/warren/pkg/internal/failure"
	"github.com/warren-operator/warren/pkg/internal/hub/account"
)

// placementFacts are all that decides whether a FleetGateway is in a cluster.
type placementFacts struct {
	name string
	// gateway, account and last are nil if there is none. last is the hub's record so far.
	gateway  *v1alpha1.FleetGateway
	account  *v1alpha1.ProviderAccount
	last     *v1alpha1.InstalledGateway
	selected bool
	// unknown, if set, is why the hub cannot tell whether the cluster is selected.
	unknown error
	// found is the namespace of a proxy that is in the cluster although the hub has no record of it, or "".
	found    string
	member   fleet.Member
	features []v1alpha1.FeatureStatus
	// publishes says that the installed proxy has a publication.
	publishes bool
	now       time.Time
	grace     time.Duration
}

var featureStarting = &failure.Cause{Reason: "FeatureStarting"}

type step int

const (
	stepForget step = iota // The cluster has nothing of the FleetGateway, and is to get nothing.
	stepWait               // Nothing can be installed yet, or a proxy that was only found is in its grace period.
	stepServe              // It is selected, or in its grace period.
	stepRemove             // Its grace period is over.
)

type placement struct {
	step   step
	record v1alpha1.InstalledGateway
	// obstacle is why the step is stepWait. withdrawal is why the record has a time of withdrawal.
	obstacle, withdrawal error
	// lack is something that the cluster is served without.
	lack error
}

func (f placementFacts) place() placement {
	// What is in a namespace that is no longer served cannot be reached, and stays as it is.
	isThere := f.last != nil && f.last.Namespace != "" && account.Serves(f.member, f.last.Namespace)
	switch {
	case f.selected && (!isThere || !account.IsInstalled(f.last)):
		return f.install()
	case !isThere && f.found != "" && f.unknown == nil:
		f.last = f.recordOfFound()
	case !isThere:
		return placement{step: stepForget}
	case f.unknown != nil && f.last.WithdrawAt == nil:
		return placement{step: stepServe, record: *f.last, lack: f.unknown}
	case f.selected && f.isInstalledAsAsked():
		return placement{step: stepServe, record: f.withSettings(*f.last), lack: f.unservedNamespaces()}
	}
	return f.withdraw()
}

func (f placementFacts) install() placement {
	if obstacle := f.obstacle(); obstacle != nil {
		return placement{step: stepWait, record: f.withSettings(v1alpha1.InstalledGateway{Name: f.name}), obstacle: obstacle}
	}
	return placement{step: stepServe, record: f.newRecord()}
}

func (f placementFacts) newRecord() v1alpha1.InstalledGateway {
	namespace := f.proxyNamespace()
	return f.withSettings(v1alpha1.InstalledGateway{
		Name: f.name, Namespace: namespace, OwnNamespaceOnly: namespace != f.gateway.Spec.Namespace,
		ProviderAccount: f.account.Name, Provider: f.account.Spec.Provider,
	})
}

// recordOfFound replaces a record that was lost with its MemberCluster. A tenant can imitate a proxy, so one that is not
// where the FleetGateway wants it gets a record with no account: nothing is written there, and it is only removed in the end.
func (f placementFacts) recordOfFound() *v1alpha1.InstalledGateway {
	if f.gateway != nil && f.account != nil && f.found == f.proxyNamespace() {
		return new(f.newRecord())
	}
	return &v1alpha1.InstalledGateway{Name: f.name, Namespace: f.found}
}

func (f placementFacts) proxyNamespace() string {
	return account.ProxyNamespace(f.gateway, f.last, f.member)
}

// unservedNamespaces returns an error if the proxy is in a tenant's namespace, and the cluster has since got other tenants.
func (f placementFacts) unservedNamespaces() error {
	if !f.last.OwnNamespaceOnly || len(f.member.Spec.Namespaces) == 1 {
		return nil
	}
	return failure.Stalled("NamespaceNotServed", "only the Ingresses of namespace %s are served, because the proxy is there; "+
		"add %s to the cluster's namespaces to have it replaced by one for all", f.last.Namespace, f.gateway.Spec.Namespace)
}

func (f placementFacts) obstacle() error {
	if namespace := f.proxyNamespace(); !account.Serves(f.member, namespace) {
		return failure.Stalled("NamespaceNotServed", "the proxy needs namespace %s, which is not among those that are served; add it to the cluster's namespaces", namespace)
	}
	if f.account == nil {
		return accountMissing(f.gateway.Spec.ProviderAccount)
	}
	// Another operator would act on the provider's objects, or nobody would. A feature that is starting may yet find either.
	state := featureOf(f.features, string(f.account.Spec.Provider))
	if state.State == "" {
		return featureStarting.Waiting("the feature %s has yet to start in the cluster", state.Name)
	}
	if state.State == v1alpha1.FeatureForeignCRD || state.State == v1alpha1.FeatureDisabled {
		return featureNotRunning(state)
	}
	return nil
}

// isInstalledAsAsked is false once the FleetGateway has been made anew with another account or namespace. A missing account changes nothing.
func (f placementFacts) isInstalledAsAsked() bool {
	sameProvider := f.account == nil || f.account.Spec.Provider == f.last.Provider
	return sameProvider && f.last.ProviderAccount == f.gateway.Spec.ProviderAccount && f.last.Namespace == f.proxyNamespace()
}

// withSettings copies into a record what the grace period needs of the FleetGateway.
// The observed generation is not among that, because it must change together with the readiness.
func (f placementFacts) withSettings(record v1alpha1.InstalledGateway) v1alpha1.InstalledGateway {
	record.DefaultClass, record.WithdrawAt = f.gateway.Spec.DefaultClass, nil
	record.OwnNamespaceOnly = record.OwnNamespaceOnly && record.Namespace != f.gateway.Spec.Namespace
	for _, entry := range f.gateway.Spec.FailoverPriorities {
		switch matches, err := account.Matches(entry.ClusterSelector, f.member.Labels); {
		case err != nil:
			return record // A mistake moves no hostname. The FleetGateway's status names it.
		case matches:
			record.FailoverPriority = &entry.Priority
			return record
		}
	}
	record.FailoverPriority = nil
	return record
}

func (f placementFacts) withdraw() placement {
	next, grace := placement{step: stepServe, record: *f.last}, f.grace
	why := "the FleetGateway is gone"
	switch {
	case f.selected:
		why = fmt.Sprintf("the proxy in namespace %s, with ProviderAccount %s, is to be replaced", f.last.Namespace, f.last.ProviderAccount)
		if !f.publishes {
			grace = 0
		}
	case f.gateway != nil, f.unknown != nil:
		why = "the FleetGateway no longer selects the cluster"
	}
	if !account.IsInstalled(f.last) {
		next.step = stepWait
	}
	next.record.WithdrawAt = account.WithdrawAt(f.last.WithdrawAt, false, f.now, grace)
	next.withdrawal = failure.Stalled("GrantWithdrawn", "%s; its hostnames are served until %s", why, next.record.WithdrawAt.UTC().Format(time.RFC3339))
	if account.GraceIsOver(next.record.WithdrawAt, f.now) {
		next.step, next.withdrawal = stepRemove, nil
	}
	return next
}

// featureOf returns a status with no state if the MemberCluster does not report on the feature.
func featureOf(features []v1alpha1.FeatureStatus, name string) v1alpha1.FeatureStatus {
	if i := slices.IndexFunc(features, func(f v1alpha1.FeatureStatus) bool { return f.Name == name }); i >= 0 {
		return features[i]
	}
	return v1alpha1.FeatureStatus{Name: name}
}

func featureNotRunning(feature v1alpha1.FeatureStatus) error {
	return failure.Waiting("FeatureNotRunning", "the feature %s is %s: %s", feature.Name, feature.State, feature.Message)
}

func accountMissing(name string) error {
	return account.Missing.Stalled("the hub has no ProviderAccount %s; create it", name)
}

// readinessOf takes why a cluster cannot serve an Ingress, and what it is served without. Either may be nil.
func readinessOf(err, lack error) v1alpha1.GatewayReadiness {
	readiness := v1alpha1.GatewayReadiness{Ready: err == nil}
	if err == nil {
		err = lack
	}
	if err != nil {
		readiness.Reason, readiness.Message = failure.Classify(err).Reason, messageOf(err)
	}
	return readiness
}

func messageOf(err error) string {
	return conditions.Shorten(strings.ReplaceAll(err.Error(), "\n", "; "))
}
