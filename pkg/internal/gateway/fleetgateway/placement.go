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
	member   fleet.Member
	features []v1alpha1.FeatureStatus
	// publishes says that the installed proxy has a publication.
	publishes bool
	now       time.Time
	grace     time.Duration
}

type step int

const (
	stepForget step = iota // The cluster has nothing of the FleetGateway, and is to get nothing.
	stepWait               // It is selected, but nothing can be installed yet.
	stepServe              // It is selected, or in its grace period.
	stepRemove             // Its grace period is over.
)

type placement struct {
	step   step
	record v1alpha1.InstalledGateway
	// obstacle is why the step is stepWait. withdrawal is why the record has a time of withdrawal.
	obstacle, withdrawal error
}

func (f placementFacts) place() placement {
	// What is in a namespace that is no longer served cannot be reached, and stays as it is.
	isInstalled := f.last != nil && f.last.Namespace != "" && serves(f.member, f.last.Namespace)
	switch {
	case !isInstalled && !f.selected:
		return placement{step: stepForget}
	case !isInstalled:
		return f.install()
	case f.selected && f.isInstalledAsAsked():
		return placement{step: stepServe, record: f.withSettings(*f.last)}
	}
	return f.withdraw()
}

func (f placementFacts) install() placement {
	record := f.withSettings(v1alpha1.InstalledGateway{Name: f.name})
	if obstacle := f.obstacle(); obstacle != nil {
		return placement{step: stepWait, record: record, obstacle: obstacle}
	}
	record.Namespace, record.ProviderAccount, record.Provider = account.ProxyNamespace(f.gateway, f.member), f.account.Name, f.account.Spec.Provider
	return placement{step: stepServe, record: record}
}

func (f placementFacts) obstacle() error {
	if namespace := account.ProxyNamespace(f.gateway, f.member); !serves(f.member, namespace) {
		return failure.Stalled("NamespaceNotServed", "the proxy needs namespace %s, which is not among those that are served; add it to the cluster's namespaces", namespace)
	}
	if f.account == nil {
		return accountMissing(f.gateway.Spec.ProviderAccount)
	}
	// Another operator would act on the provider's objects, or nobody would.
	if state := featureOf(f.features, string(f.account.Spec.Provider)); state.State == v1alpha1.FeatureForeignCRD || state.State == v1alpha1.FeatureDisabled {
		return featureNotRunning(state)
	}
	return nil
}

// isInstalledAsAsked is false once the FleetGateway has been made anew with another account or namespace. A missing account changes nothing.
func (f placementFacts) isInstalledAsAsked() bool {
	sameProvider := f.account == nil || f.account.Spec.Provider == f.last.Provider
	return sameProvider && f.last.ProviderAccount == f.gateway.Spec.ProviderAccount && f.last.Namespace == account.ProxyNamespace(f.gateway, f.member)
}

// withSettings copies into a record what the grace period needs of the FleetGateway.
func (f placementFacts) withSettings(record v1alpha1.InstalledGateway) v1alpha1.InstalledGateway {
	record.ObservedGeneration, record.DefaultClass, record.WithdrawAt = f.gateway.Generation, f.gateway.Spec.DefaultClass, nil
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
	case f.gateway != nil:
		why = "the FleetGateway no longer selects the cluster"
	}
	if f.gateway != nil {
		next.record.ObservedGeneration = f.gateway.Generation
	}
	next.record.WithdrawAt = account.WithdrawAt(f.last.WithdrawAt, false, f.now, grace)
	next.withdrawal = failure.Stalled("GrantWithdrawn", "%s; its hostnames are served until %s", why, next.record.WithdrawAt.UTC().Format(time.RFC3339))
	if account.GraceIsOver(next.record.WithdrawAt, f.now) {
		next.step, next.withdrawal = stepRemove, nil
	}
	return next
}

func serves(member fleet.Member, namespace string) bool {
	return len(member.Spec.Namespaces) == 0 || slices.Contains(member.Spec.Namespaces, namespace)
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
