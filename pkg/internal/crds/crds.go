// Package crds holds Warren's CustomResourceDefinitions, and installs them, never over a newer
// release's or another operator's. pkg/fleet installs them, and the commands compare them with
// what a cluster has. An installation that failed is safe to repeat.
package crds

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"slices"
	"sync"
	"time"

	"golang.org/x/mod/semver"
	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/yaml"

	"github.com/warren-operator/warren/config"
	"github.com/warren-operator/warren/pkg/internal/version"
)

const (
	partOfLabel       = "app.kubernetes.io/part-of"
	versionAnnotation = "warren.dev/version"
	hashAnnotation    = "warren.dev/content-hash"
	// caInjectionAnnotation has cert-manager fill in a conversion webhook.
	caInjectionAnnotation = "cert-manager.io/inject-ca-from"
)

// CRD is a CustomResourceDefinition.
type CRD = apiextensionsv1.CustomResourceDefinition

// All returns the CRDs of config/crd, marked with this release. The CRDs are shared, so copy one before changing it.
// They are part of the binary, so a file that cannot be parsed is a bug.
var All = sync.OnceValue(func() (all []*CRD) {
	files, err := fs.Glob(config.CRDs, "crd/*.yaml")
	utilruntime.Must(err)
	for _, file := range files {
		crd := &CRD{}
		data, err := config.CRDs.ReadFile(file)
		utilruntime.Must(cmp.Or(err, yaml.UnmarshalStrict(data, crd)))
		metav1.SetMetaDataAnnotation(&crd.ObjectMeta, versionAnnotation, version.Get())
		all = append(all, crd)
	}
	return all
})

// InGroups returns those of All that are in the API groups, group by group.
func InGroups(groups ...string) (found []*CRD) {
	for _, group := range groups {
		found = append(found, slices.DeleteFunc(slices.Clone(All()), func(crd *CRD) bool { return crd.Spec.Group != group })...)
	}
	return found
}

// The names of the hub's CRDs that it can run without.
const (
	FleetGateways  = "fleetgateways.warren.dev"
	AccessPolicies = "accesspolicies.warren.dev"
)

// RequiredOnHub returns the CRDs without which a hub cannot start.
func RequiredOnHub() []*CRD {
	return slices.DeleteFunc(InGroups("warren.dev"), func(crd *CRD) bool { return crd.Name == FleetGateways || crd.Name == AccessPolicies })
}

// Named returns the one of All that has a name, and panics if there is none.
func Named(name string) *CRD { return All()[slices.Index(Names(All()), name)] }

// Names returns the name of each CRD.
func Names(all []*CRD) (names []string) {
	for _, crd := range all {
		names = append(names, crd.Name)
	}
	return names
}

// State is how an installed CRD compares with the one that this release carries.
type State int

// The states of an installed CRD.
const (
	Current State = iota
	Outdated
	Newer
	Foreign
)

// Compare tells from metadata alone how an installed CRD differs from the wanted one.
func Compare(installed, wanted metav1.Object) State {
	have, want := installed.GetAnnotations(), wanted.GetAnnotations()
	switch {
	case installed.GetLabels()[partOfLabel] != wanted.GetLabels()[partOfLabel]:
		return Foreign
	case have[hashAnnotation] == want[hashAnnotation]:
		return Current
	case semver.Compare(have[versionAnnotation], want[versionAnnotation]) > 0:
		return Newer
	default:
		return Outdated
	}
}

// Mismatch returns a message for the user about an Outdated or Newer CRD, and otherwise nothing.
func Mismatch(installed, wanted metav1.Object) string {
	switch release := cmp.Or(installed.GetAnnotations()[versionAnnotation], "an unknown release"); {
	case Compare(installed, wanted) == Newer:
		return fmt.Sprintf("CRD %s is from %s, which is newer than this hub; upgrade the hub", installed.GetName(), release)
	case Compare(installed, wanted) == Outdated:
		return fmt.Sprintf("CRD %s is from %s, and differs from that of this hub (%s); apply the hub's", installed.GetName(), release, version.Get())
	}
	return ""
}

// Install creates a CRD or brings an outdated one up to date, and waits until
// it is served. Replicas may race: each write has a precondition, and the loser
// reads the CRD again.
func Install(ctx context.Context, c client.Client, live client.Reader, wanted *CRD) error {
	return install(ctx, c, live, wanted, Outdated)
}

// Adopt is like Install, but also replaces another operator's CRD. The CRD's objects stay, and its conversion webhook is removed.
func Adopt(ctx context.Context, c client.Client, live client.Reader, wanted *CRD) error {
	return install(ctx, c, live, wanted, Outdated, Foreign)
}

func install(ctx context.Context, c client.Client, live client.Reader, wanted *CRD, replaces ...State) error {
	err := wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, 30*time.Second, true, func(ctx context.Context) (bool, error) {
		installed := &CRD{}
		err := live.Get(ctx, client.ObjectKeyFromObject(wanted), installed)
		switch {
		case apierrors.IsNotFound(err):
			err = c.Create(ctx, wanted.DeepCopy())
		case err != nil:
			return false, err
		case slices.Contains(replaces, Compare(installed, wanted)) && !servesStoredVersions(wanted, installed):
			return false, fmt.Errorf("its objects are stored as %q, which this release does not know; upgrade the hub", installed.Status.StoredVersions)
		case slices.Contains(replaces, Compare(installed, wanted)):
			installed.Labels = labels.Merge(installed.Labels, wanted.Labels)
			installed.Annotations = labels.Merge(installed.Annotations, wanted.Annotations)
			delete(installed.Annotations, caInjectionAnnotation)
			installed.Spec = *wanted.Spec.DeepCopy()
			err = c.Update(ctx, installed)
		default:
			return apihelpers.IsCRDConditionTrue(installed, apiextensionsv1.Established), nil
		}
		if apierrors.IsAlreadyExists(err) || apierrors.IsConflict(err) {
			return false, nil
		}
		if err == nil {
			log.FromContext(ctx).Info("Installed CRD", "crd", wanted.Name)
		}
		return false, err
	})
	if err != nil {
		return fmt.Errorf("installing CRD %s: %w", wanted.Name, err)
	}
	return nil
}

// AwaitServed lists a kind whose CRD exists. It waits while the kind is unknown, because discovery lags behind a new CRD.
func AwaitServed(ctx context.Context, live client.Reader, list client.ObjectList, namespace string) error {
	return wait.PollUntilContextCancel(ctx, 50*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		err := live.List(ctx, list, client.InNamespace(namespace), client.Limit(1))
		if meta.IsNoMatchError(err) || apierrors.IsNotFound(err) {
			return false, nil
		}
		return true, err
	})
}

func servesStoredVersions(wanted, installed *CRD) bool {
	return !slices.ContainsFunc(installed.Status.StoredVersions, func(stored string) bool { return !apihelpers.HasServedCRDVersion(wanted, stored) })
}
