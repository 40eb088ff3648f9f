package inspect

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"
	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/admin/kubeclient"
	"github.com/warren-operator/warren/pkg/internal/admin/leftover"
	"github.com/warren-operator/warren/pkg/internal/crds"
	"github.com/warren-operator/warren/pkg/internal/feature"
	"github.com/warren-operator/warren/pkg/internal/hub/account"
	"github.com/warren-operator/warren/pkg/internal/rbac"
	"github.com/warren-operator/warren/pkg/internal/version"
)

// The checks that no feature takes part in.
const (
	checkReplicas  = "replicas"
	checkServed    = "served"
	checkToken     = "token"
	checkReachable = "reachable"
	checkVersion   = "version"
	checkLeftovers = "leftovers"
	checkGrants    = "grants"
)

// Report is what Check found.
type Report struct {
	OK     bool              `json:"ok"`
	Checks []feature.Finding `json:"checks"`
}

// Check tests the hub, and all its clusters concurrently.
func (f Fleet) Check(ctx context.Context) (*Report, error) {
	members, err := f.members(ctx)
	if err != nil {
		return nil, err
	}
	accounts, err := f.Hub.Accounts(ctx)
	if err != nil {
		return nil, err
	}
	hub, leftovers, spokes := &feature.Findings{}, &feature.Findings{}, make([]feature.Findings, len(members))
	var checks sync.WaitGroup
	for i := range members {
		spokes[i].Cluster = members[i].Name
		checks.Go(func() { f.checkSpoke(ctx, &members[i], &spokes[i]) })
	}
	checks.Go(func() { f.findLeftovers(ctx, leftovers) })
	grants := f.checkGrants(ctx, members, accounts)
	err = f.checkHub(ctx, accounts, hub)
	checks.Wait()
	if err != nil {
		return nil, err
	}
	all := slices.Concat(hub.All, leftovers.All, grants)
	for _, spoke := range spokes {
		all = append(all, spoke.All...)
	}
	return &Report{Checks: all, OK: !slices.ContainsFunc(all, func(found feature.Finding) bool { return found.Result == feature.Failed })}, nil
}

func (f Fleet) checkHub(ctx context.Context, accounts []v1alpha1.ProviderAccount, found *feature.Findings) error {
	replicas, err := f.Hub.Replicas(ctx)
	if err != nil {
		return err
	}
	var alive []string
	for _, replica := range replicas {
		if replica.Alive {
			alive = append(alive, replica.Name)
		}
	}
	if len(alive) == 0 {
		found.Add(checkReplicas, feature.Failed, "%v", f.Hub.NotRunning())
	} else {
		found.Add(checkReplicas, feature.Passed, "running: %s", strings.Join(alive, ", "))
	}

	compareCRDs(ctx, f.Hub.Cluster, crds.InGroups(v1alpha1.GroupVersion.Group), found)

	for _, stored := range accounts {
		if err := f.verifyAccount(ctx, &stored); err != nil {
			found.Add(feature.CheckCredential, feature.Failed, "ProviderAccount %s: %v", stored.Name, err)
		} else {
			found.Add(feature.CheckCredential, feature.Passed, "ProviderAccount %s is accepted by %s", stored.Name, stored.Spec.Provider)
		}
	}
	f.checkAccessPolicies(ctx, accounts, found)
	return nil
}

func (f Fleet) verifyAccount(ctx context.Context, stored *v1alpha1.ProviderAccount) error {
	ctx, cancel := context.WithTimeout(ctx, f.Timeout)
	defer cancel()
	// This fails for a provider that no feature describes.
	credential, _, err := account.Accounts{Hub: f.Hub, Namespace: f.Hub.Namespace, Providers: f.Features.Providers()}.Credential(ctx, stored)
	if err != nil {
		return err
	}
	if ready := readyOf(stored.Status.Conditions); ready.Status == metav1.ConditionFalse {
		return errors.New(ready.Message)
	}
	_, err = f.Admins[string(stored.Spec.Provider)].Verifier.Verify(ctx, stored.Spec, credential, f.Since)
	return err
}

func (f Fleet) checkSpoke(ctx context.Context, member *v1alpha1.MemberCluster, found *feature.Findings) {
	ctx, cancel := context.WithTimeout(ctx, f.Timeout)
	defer cancel()
	unused := f.unusedFeatures(ctx, member)
	checkMemberStatus(member, unused, found)

	spoke, err := f.Hub.Connect(ctx, member)
	switch {
	case errors.Is(err, kubeclient.ErrHubOnly):
		found.Add(checkReachable, feature.Skipped, "%v", err)
	case apierrors.IsUnauthorized(err), apierrors.IsForbidden(err):
		found.Add(checkReachable, feature.Failed, "%v; %s", err, addAgain(member))
	case err != nil:
		found.Add(checkReachable, feature.Failed, "%v; check that it is up, and that this machine can reach the address that the hub uses", err)
	default:
		found.Add(checkReachable, feature.Passed, "%s answers", spoke.Config.Host)
		if running, err := spoke.CheckVersion(ctx); err != nil {
			found.Add(checkVersion, feature.Failed, "%v", err)
		} else {
			found.Add(checkVersion, feature.Passed, "Kubernetes %s", running)
		}
		f.checkFeatures(ctx, kubeclient.Spoke{Cluster: spoke, Member: member}, unused, found)
	}
}

// unusedFeatures names those that nothing asks for in a cluster. A role from an earlier release may well lack their permissions.
func (f Fleet) unusedFeatures(ctx context.Context, member *v1alpha1.MemberCluster) sets.Set[string] {
	unused := sets.New[string]()
	for _, description := range f.Features {
		if description.IsUnused != nil && description.IsUnused(ctx, f.Hub, member) {
			unused.Insert(description.Name)
		}
	}
	return unused
}

func (f Fleet) checkFeatures(ctx context.Context, spoke kubeclient.Spoke, unused sets.Set[string], found *feature.Findings) {
	enabled := f.Features.EnabledIn(spoke.Member)
	var wanted []*crds.CRD
	for _, description := range enabled {
		wanted = append(wanted, description.RequiredCRDs()...)
	}
	compareCRDs(ctx, spoke.Cluster, wanted, found)
	reviewPermissions(ctx, spoke, enabled.Needs(spoke.Member).Permissions(), unused, found)
	for _, description := range enabled {
		if check := f.Admins[description.Name].Check; check != nil {
			check(ctx, feature.Target{Feature: description, Hub: f.Hub, Spoke: spoke}, found)
		}
	}
}

// checkMemberStatus reports what the hub says of a cluster, since the hub may see it differently from this machine.
func checkMemberStatus(member *v1alpha1.MemberCluster, unused sets.Set[string], found *feature.Findings) {
	switch ready := readyOf(member.Status.Conditions); {
	case ready.Status == metav1.ConditionTrue:
		found.Add(checkServed, feature.Passed, "by %s", member.Status.Owner)
	case ready.Reason == v1alpha1.ReasonSuspended:
		found.Add(checkServed, feature.Warning, "%s", ready.Message)
	default:
		found.Add(checkServed, feature.Failed, "the hub says: %s", ready.Message)
	}
	if renewal := meta.FindStatusCondition(member.Status.Conditions, v1alpha1.ConditionTokenRenewal); renewal != nil {
		result := feature.Passed
		if renewal.Status == metav1.ConditionFalse {
			result = feature.Failed
		}
		found.Add(checkToken, result, "%s", renewal.Message)
	}
	for _, status := range member.Status.Features {
		if status.State == v1alpha1.FeatureForbidden && unused.Has(status.Name) {
			found.Add(checkServed, feature.Warning, "feature %s is off, and nothing uses it yet: %s", status.Name, status.Message)
		} else if status.State == v1alpha1.FeatureFailed || status.State == v1alpha1.FeatureForbidden {
			found.Add(checkServed, feature.Failed, "feature %s is off: %s", status.Name, status.Message)
		}
	}
}

// addAgain returns the remedy for a credential or permissions that do not work.
func addAgain(member *v1alpha1.MemberCluster) string {
	return "run `warren cluster add " + member.Name + " --context CONTEXT`"
}

// compareCRDs compares a cluster's CRDs with this command's, whose release is meant to be the hub's.
func compareCRDs(ctx context.Context, cluster *kubeclient.Cluster, wanted []*crds.CRD, found *feature.Findings) {
	const install = "let the hub install it, or apply it from config/crd"
	before := len(found.All)
	for _, crd := range wanted {
		installed, err := cluster.CRD(ctx, crd.Name)
		if apierrors.IsNotFound(err) {
			found.Add(feature.CheckCRDs, feature.Failed, "%s is missing; %s, or disable its feature", crd.Name, install)
			continue
		} else if err != nil {
			found.Add(feature.CheckCRDs, feature.Failed, "cannot read %s: %v", crd.Name, err)
			return
		}
		switch crds.Compare(installed, crd) {
		case crds.Foreign:
			found.Add(feature.CheckCRDs, feature.Warning, "%s is another operator's, so its feature stays off; take it over with spec.adopt, or disable the feature", crd.Name)
		case crds.Outdated:
			found.Add(feature.CheckCRDs, feature.Failed, "%s is older than this command (%s); upgrade the hub and %s", crd.Name, version.Get(), install)
		case crds.Newer:
			found.Add(feature.CheckCRDs, feature.Warning, "%s is newer than this command (%s); upgrade the command, and the hub if it is as old", crd.Name, version.Get())
		case crds.Current:
		}
	}
	if len(found.All) == before {
		found.Add(feature.CheckCRDs, feature.Passed, "%d are current", len(wanted))
	}
}

// findLeftovers warns of each resource that has this hub's mark at a provider and no holder.
func (f Fleet) findLeftovers(ctx context.Context, found *feature.Findings) {
	report, err := f.Finder().Find(ctx)
	if err != nil {
		found.Add(checkLeftovers, feature.Skipped, "%v", err)
		return
	}
	for _, err := range report.Unlisted {
		found.Add(checkLeftovers, feature.Skipped, "%v", err)
	}
	for _, l := range report.Leftovers {
		remedy := "`" + strings.TrimSpace("warren prune "+l.IncludeFlag()) + "` deletes it"
		if l.Protected != "" {
			remedy = "`warren prune` keeps it, as " + l.Protected
		}
		found.Add(checkLeftovers, feature.Warning, "%s, made for %s, has no holder (serving? %s); %s", l.Resource, l.MadeFor, l.Usage.Detail, remedy)
	}
	if len(report.Leftovers) == 0 && len(report.Unlisted) == 0 {
		found.Add(checkLeftovers, feature.Passed, "found nothing at the providers that has this hub's mark and no holder")
	}
}

// Finder returns what finds the fleet's leftovers, for `warren check` and `warren prune` alike.
func (f Fleet) Finder() leftover.Finder {
	finder := leftover.Finder{Hub: f.Hub, Only: f.Only, Timeout: f.Timeout, Since: f.Since}
	for _, name := range f.Features.Names() {
		if provider := f.Admins[name].Leftovers; provider != nil {
			finder.Providers = append(finder.Providers, *provider)
		}
	}
	return finder
}

const (
	reviewsAtOnce = 16
	// mostNamed is how many resources a message lists.
	mostNamed = 4
)

// reviewPermissions asks the spoke whether the hub has each permission that it needs there.
func reviewPermissions(ctx context.Context, spoke kubeclient.Spoke, needed []rbac.Permission, unused sets.Set[string], found *feature.Findings) {
	allowed := make([]bool, len(needed))
	reviews, ctx := errgroup.WithContext(ctx)
	reviews.SetLimit(reviewsAtOnce)
	for i := range needed {
		reviews.Go(func() error {
			review := &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &needed[i].ResourceAttributes}}
			err := spoke.Create(ctx, review)
			allowed[i] = review.Status.Allowed
			return err
		})
	}
	if err := reviews.Wait(); err != nil {
		found.Add(feature.CheckPermissions, feature.Failed, "cannot review them: %v; try again, with a longer --timeout", err)
		return
	}

	denied := map[string][]rbac.Permission{}
	for i, permission := range needed {
		if !allowed[i] {
			denied[permission.Feature] = append(denied[permission.Feature], permission)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(denied)) {
		switch {
		case name == "":
			found.Add(feature.CheckPermissions, feature.Failed, "the hub may not %s; %s", describeDenied(denied[name]), addAgain(spoke.Member))
		case unused.Has(name):
			found.Add(feature.CheckPermissions, feature.Warning, "feature %s may not %s; before you use it, %s", name, describeDenied(denied[name]), addAgain(spoke.Member))
		default:
			found.Add(feature.CheckPermissions, feature.Failed, "feature %s may not %s; %s, or disable the feature", name, describeDenied(denied[name]), addAgain(spoke.Member))
		}
	}
	if len(denied) == 0 {
		found.Add(feature.CheckPermissions, feature.Passed, "all %d are granted", len(needed))
	}
}

// describeDenied gives one phrase for each resource, such as "create/delete deployments.apps in shop".
func describeDenied(permissions []rbac.Permission) string {
	verbs := map[string]sets.Set[string]{}
	for _, p := range permissions {
		what := strings.TrimSuffix(schema.GroupResource{Group: p.Group, Resource: p.Resource}.String()+"/"+p.Subresource, "/")
		if p.Namespace != "" {
			what += " in " + p.Namespace
		}
		verbs[what] = verbs[what].Union(sets.New(p.Verb))
	}
	var phrases []string
	for _, what := range slices.Sorted(maps.Keys(verbs)) {
		phrases = append(phrases, strings.Join(sets.List(verbs[what]), "/")+" "+what)
	}
	if more := len(phrases) - mostNamed; more > 0 {
		phrases = append(phrases[:mostNamed], fmt.Sprintf("and %d more", more))
	}
	return strings.Join(phrases, ", ")
}
