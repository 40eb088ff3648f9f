// Package crds installs Warren's CustomResourceDefinitions, never over a newer
// release's or another operator's.
package crds

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"golang.org/x/mod/semver"
	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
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

var featureGroups = map[string][]string{
	"cloudflare": {"networking.cfargotunnel.com"},
	"ngrok":      {"ngrok.k8s.ngrok.com", "ingress.k8s.ngrok.com"},
}

// OfFeature returns the CRDs that Warren installs in a spoke for a feature.
func OfFeature(name string) ([]*CRD, error) {
	var all []*CRD
	for _, group := range featureGroups[name] {
		found, err := OfGroup(group)
		if err != nil {
			return nil, err
		}
		all = append(all, found...)
	}
	return all, nil
}

// OfGroup returns the embedded CRDs of an API group, stamped with this release.
func OfGroup(group string) ([]*CRD, error) {
	files, err := fs.Glob(config.CRDs, "crd/"+group+"_*.yaml")
	if err != nil {
		return nil, err
	}
	var all []*CRD
	for _, file := range files {
		data, err := config.CRDs.ReadFile(file)
		if err != nil {
			return nil, err
		}
		crd := &CRD{}
		if err := yaml.UnmarshalStrict(data, crd); err != nil {
			return nil, fmt.Errorf("%s: %w", file, err)
		}
		metav1.SetMetaDataAnnotation(&crd.ObjectMeta, versionAnnotation, version.Get())
		all = append(all, crd)
	}
	return all, nil
}

// State is how an installed CRD stands to the one that this release carries.
type State int

// The states of an installed CRD.
const (
	Current State = iota
	Outdated
	Newer
	Foreign
)

// Compare judges an installed CRD by its metadata.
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

// Mismatch words an Outdated or Newer CRD for a person, and is otherwise empty.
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
// looks again.
func Install(ctx context.Context, c client.Client, live client.Reader, wanted *CRD) error {
	return install(ctx, c, live, wanted, Outdated)
}

// Adopt is Install over another operator's CRD too. Its objects stay, and its conversion webhook goes.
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
		case slices.Contains(replaces, Compare(installed, wanted)) && !servesStored(wanted, installed):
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

func servesStored(wanted, installed *CRD) bool {
	return !slices.ContainsFunc(installed.Status.StoredVersions, func(stored string) bool { return !apihelpers.HasServedCRDVersion(wanted, stored) })
}
