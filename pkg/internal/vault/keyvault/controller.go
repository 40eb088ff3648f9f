// Package keyvault generates a SecretProviderClass for each Ingress, Gateway listener and
// NginxIngressController that names a certificate in Azure Key Vault, as AKS's application
// routing add-on does. Package placeholder then runs the pod that mounts the class.
//
// Package vault registers the Controllers, and the reconcile skeleton reports their errors.
// No error deletes a class, except the refusal of an IngressClass or GatewayClass that is not served.
package keyvault

import (
	"context"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/lru"
	"sigs.k8s.io/controller-runtime/pkg/client"
	secretsstorev1 "sigs.k8s.io/secrets-store-csi-driver/apis/v1"

	"github.com/warren-operator/warren/pkg/fleet"
	"github.com/warren-operator/warren/pkg/internal/reconcile"
	"github.com/warren-operator/warren/pkg/internal/vault/placeholder"
	"github.com/warren-operator/warren/pkg/internal/vault/status"
	"github.com/warren-operator/warren/pkg/internal/vault/takeover"
)

// OptionalCRDs define the owner kinds that are served only in clusters that have them.
var OptionalCRDs = []string{gatewayCRD, nginxCRD}

// Controllers returns a controller for each kind that can ask for certificates.
func Controllers(env reconcile.Env, statuses *status.Store, defaults Settings, gateways FleetGateways) []fleet.Controller {
	return []fleet.Controller{
		newController(env, statuses, defaults, ingressOwner(gateways)),
		newController(env, statuses, defaults, gatewayOwner),
		newController(env, statuses, defaults, nginxOwner),
	}
}

// ownerKind describes a kind that can ask for certificates, and so own classes.
type ownerKind[T client.Object] struct {
	empty         T
	kind          schema.GroupKind
	crd           string
	clusterScoped bool
	watches       []fleet.Watch
	wanted        func(T) bool
	// requests lists the certificates that an object asks for, given the classes that it has.
	requests func(ctx context.Context, scope *reconcile.Scope, object T, settings Settings, existing []*class) ([]request, error)
	// planEdit returns the edit, if one is needed, that makes the object name the Secrets of its results and not
	// those of the classes about to be deleted. Like usage, it is nil for a kind that names no Secrets.
	planEdit func(ctx context.Context, scope *reconcile.Scope, object T, results []result, deleting []*class) (*edit, error)
	// usage says how the object uses a result's Secret.
	usage func(object T, r result) usage
}

type controller[T client.Object] struct {
	ownerKind[T]

	defaults Settings
	statuses *status.Store
	// lastEdits has a lastEdit for each object, by cluster and UID.
	lastEdits *lru.Cache
}

func newController[T client.Object](env reconcile.Env, statuses *status.Store, defaults Settings, owner ownerKind[T]) fleet.Controller {
	c := &controller[T]{ownerKind: owner, defaults: defaults, statuses: statuses, lastEdits: lru.New(rememberedEdits)}
	built := reconcile.Controller(env, reconcile.Definition[T]{
		Name:       "keyvault-" + strings.ToLower(owner.kind.Kind),
		Kind:       owner.empty,
		CRD:        owner.crd,
		Wanted:     owner.wanted,
		Apply:      c.apply,
		Finalize:   c.finalize,
		Detach:     c.detach,
		Dependents: dependents[T],
		ReportFailure: func(ctx context.Context, scope *reconcile.Scope, err error) {
			statuses.Record(ctx, scope, status.Of(err))
		},
		Watches: append([]fleet.Watch{{Object: &class{}, Changed: reconcile.BeyondStatus, Map: c.ownerOf}}, owner.watches...),
	})
	built.WholeCluster = owner.clusterScoped
	if owner.crd != "" {
		built.Requires = []string{owner.crd}
	}
	return built
}

func (c *controller[T]) apply(ctx context.Context, scope *reconcile.Scope, object T) error {
	results, err := c.syncClasses(ctx, scope, object)
	if err == nil && len(results) == 0 {
		c.statuses.Remove(ctx, scope)
		return nil
	}
	ready, err := c.objectStatus(ctx, scope, object, results, err)
	if err == nil {
		c.statuses.Record(ctx, scope, ready)
	}
	return err
}

func (c *controller[T]) finalize(ctx context.Context, scope *reconcile.Scope, object T) error {
	// The garbage collector deletes or orphans the classes of a terminating object.
	return c.cleanUp(ctx, scope, object, object.GetDeletionTimestamp() == nil)
}

func (c *controller[T]) detach(ctx context.Context, scope *reconcile.Scope, object T) error {
	// Under the policy Manage, detach runs only because a CRD is being deleted, and the classes stay as they are.
	return c.cleanUp(ctx, scope, object, scope.Policy != reconcile.Manage && slices.Contains(object.GetFinalizers(), reconcile.DetachFinalizer))
}

// cleanUp removes the object's status and, if prune is set, first deletes or orphans all its classes.
func (c *controller[T]) cleanUp(ctx context.Context, scope *reconcile.Scope, object T, prune bool) error {
	if prune {
		classes, err := classesOf(ctx, scope)
		if err != nil {
			return err
		}
		if err := c.prune(ctx, scope, object, nil, classes); err != nil {
			return err
		}
	}
	c.statuses.Remove(ctx, scope)
	return nil
}

// dependents leaves out the classes that are still the add-on's.
func dependents[T client.Object](ctx context.Context, scope *reconcile.Scope, _ T) ([]client.Object, error) {
	controlled, err := scope.Controlled(ctx, &secretsstorev1.SecretProviderClassList{})
	return slices.DeleteFunc(controlled, func(c client.Object) bool { return isThirdParty(c.(*class)) || takeover.ManagedByAddOn(c) }), err
}

// classesOf returns the classes that Warren or the add-on generated for the scope's object, sorted by name.
func classesOf(ctx context.Context, scope *reconcile.Scope) (classes []*class, _ error) {
	controlled, err := scope.Controlled(ctx, &secretsstorev1.SecretProviderClassList{})
	for _, cached := range controlled {
		if c := cached.(*class); !isThirdParty(c) {
			classes = append(classes, c.DeepCopy())
		}
	}
	slices.SortFunc(classes, func(a, b *class) int { return strings.Compare(a.Name, b.Name) })
	return classes, err
}

// isThirdParty reports whether neither Warren nor the add-on made a class, whatever owner it names.
func isThirdParty(c *class) bool {
	return c.Labels[reconcile.ManagedByLabel] != reconcile.Manager && !takeover.ManagedByAddOn(c) && !placeholder.Generated(c)
}

func (c *controller[T]) ownerOf(ctx context.Context, cache client.Reader, class client.Object) []types.NamespacedName {
	keys := reconcile.ToController(c.kind)(ctx, cache, class)
	if len(keys) > 0 && c.clusterScoped {
		keys[0].Namespace = ""
	}
	return keys
}
