package account

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	ingressv1alpha1 "github.com/warren-operator/warren/pkg/apis/ngrok/ingress/v1alpha1"
	ngrokv1alpha1 "github.com/warren-operator/warren/pkg/apis/ngrok/v1alpha1"
	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/failure"
	"github.com/warren-operator/warren/pkg/internal/hub/claim"
	ngrokapi "github.com/warren-operator/warren/pkg/internal/ngrok/api"
	"github.com/warren-operator/warren/pkg/internal/reconcile"
)

// Claims keep a copy of an object off its original's names. Where there is no claim,
// because it was lost or the original is under another hub, the marks at ngrok do.

// OwnedElsewhere is the cause when what an object asks for is marked for another object.
var OwnedElsewhere = &failure.Cause{Reason: "OwnedElsewhere"}

// Mark returns the mark for the object's resources.
func (c *Client) Mark() ngrokapi.Mark {
	h := c.Holder
	return ngrokapi.Mark{Hub: c.manager.hub.ID, Cluster: h.Cluster, ClusterID: h.ClusterID, Kind: h.Kind, Namespace: h.Namespace, Name: h.Name}
}

func holderOf(m ngrokapi.Mark) claim.Holder {
	return claim.Holder{Cluster: m.Cluster, ClusterID: m.ClusterID, Kind: m.Kind, Namespace: m.Namespace, Name: m.Name}
}

// WithOwnMark returns a resource as it will be once the object has taken it over.
func (c *Client) WithOwnMark(resource ngrokapi.Record) ngrokapi.Record {
	mark := c.Mark()
	mark.Adopted = resource.Mark().Adopted
	resource.Metadata = mark.On(resource.Metadata)
	return resource
}

// Owns reports whether this hub, or a hub that it replaces, marked a resource for the object. A mark
// for the same object in an earlier cluster of the same name counts once that cluster's claims have been released.
func (c *Client) Owns(resource ngrokapi.Record) bool {
	m := resource.Mark()
	if c.isPredecessor(m) {
		return len(slices.DeleteFunc(c.manager.claimsOf(holderOf(m), claimTypes...), claim.IsIntent)) == 0
	}
	return c.manager.hub.Owns(m.Hub) && claim.Is(c.Holder)(holderOf(m))
}

// Created reports whether Warren made a resource for the object, as opposed to having adopted it.
func (c *Client) Created(resource ngrokapi.Record) bool {
	return c.Owns(resource) && !resource.Mark().Adopted
}

// Owned returns the resources that the client's object owns.
func Owned[T ngrokapi.Resource](c *Client, all []T) []T {
	return slices.DeleteFunc(slices.Clone(all), func(item T) bool { return !c.Owns(item.Identity()) })
}

func (c *Client) isMarkedByThisHub(resource ngrokapi.Record) bool {
	return c.manager.hub.Owns(resource.Mark().Hub)
}

// MarkedByOtherHub reports whether a resource has the mark of a hub that this hub does not replace.
func (c *Client) MarkedByOtherHub(resource ngrokapi.Record) bool {
	return resource.Mark().Hub != "" && !c.isMarkedByThisHub(resource)
}

// LostToOtherHub reports whether another hub has taken over a resource that this hub's claim records as its own.
func (c *Client) LostToOtherHub(key claim.Key, resource ngrokapi.Record) bool {
	return c.MarkedByOtherHub(resource) && c.Claims.Get(key).ProviderID == resource.ID
}

func (c *Client) isOfThisCluster(m ngrokapi.Mark) bool {
	return c.manager.hub.Owns(m.Hub) && sameCluster(holderOf(m), c.Holder)
}

// isOfEarlierCluster reports whether a mark is that of another cluster that had this cluster's name on this hub.
func (c *Client) isOfEarlierCluster(m ngrokapi.Mark) bool {
	return c.manager.hub.Owns(m.Hub) && m.Cluster == c.Holder.Cluster && m.ClusterID != c.Holder.ClusterID
}

// isPredecessor reports whether a mark names the same object in an earlier cluster of the same name.
func (c *Client) isPredecessor(m ngrokapi.Mark) bool {
	return c.isOfEarlierCluster(m) && m.Kind == c.Holder.Kind && m.Namespace == c.Holder.Namespace && m.Name == c.Holder.Name
}

// ExplainOwner returns the OwnedElsewhere error that says whose a name is, and how to take it over.
func (c *Client) ExplainOwner(name string, m ngrokapi.Mark) error {
	owner := claim.Describe(holderOf(m))
	if m.Kind == agentKind {
		owner = fmt.Sprintf("an AgentEndpoint in namespace %s of cluster %s", m.Namespace, m.Cluster)
	}
	annotate := fmt.Sprintf("annotate this object with %s=%s", v1alpha1.TakeOverAnnotation, m.OwnerID())
	switch otherHub := !c.manager.hub.Owns(m.Hub); {
	case otherHub && c.Access.Hub != nil && !MayAdopt(c.Scope):
		return OwnedElsewhere.Stalled(
			"%s belongs to %s under hub %s; to take it over, stop the original, add ngrok to the MemberCluster's spec.adopt on the hub, and %s", name, owner, m.Hub, annotate)
	case otherHub:
		return OwnedElsewhere.Stalled("%s belongs to %s under hub %s; to take it over, stop the original and %s", name, owner, m.Hub, annotate)
	case c.isOfEarlierCluster(m):
		return OwnedElsewhere.Stalled("%s belongs to %s, an earlier cluster of this name; if that is gone for good, run `warren cluster release %s`", name, owner, m.Cluster)
	}
	return OwnedElsewhere.Stalled(
		"%s belongs to %s; to take it over, delete the original under the policy detach-on-delete, or run `warren cluster release %s` if that cluster is gone, and %s",
		name, owner, m.Cluster, annotate)
}

// CheckNotAwaitingRecovery returns an error while an earlier cluster of the same name has the claims on what
// was made for the object. The object gets those resources back, and so must not make others in their place.
func CheckNotAwaitingRecovery[T ngrokapi.Resource](c *Client, all []T, key func(T) claim.Key) (err error) {
	for _, item := range all {
		if m := item.Identity().Mark(); c.isPredecessor(m) {
			c.Claims.Subscribe(c.Scope, key(item))
			if !c.Owns(item.Identity()) {
				err = c.ExplainOwner(key(item).Name, m)
			}
		}
	}
	return err
}

// readOwnership gathers, from caches, what decides whether the object may have a marked resource.
func (c *Client) readOwnership(ctx context.Context, key claim.Key, m ngrokapi.Mark) ownership {
	spec := c.Claims.Subscribe(c.Scope, key)
	_, err := c.manager.memberCluster(ctx, m.Cluster)
	return ownership{
		ofThisHub:         c.manager.hub.Owns(m.Hub),
		ofThisCluster:     c.isOfThisCluster(m),
		ownerExists:       c.isOfThisCluster(m) && c.ownerExists(ctx, m),
		ownerUnregistered: apierrors.IsNotFound(err),
		ownerReleased:     c.wasReleased(spec, m),
		claimed:           len(spec.Holders)+len(spec.Released) > 0,
		heldByOthers:      slices.ContainsFunc(spec.Holders, func(h claim.Holder) bool { return !claim.Is(c.Holder)(h) }),
		asksToTakeOver:    c.asksToTakeOver(m),
		usesOwnKey:        c.Access.Hub == nil,
		mayAdopt:          MayAdopt(c.Scope),
	}
}

// MayTakeOver reports whether the object's annotation asks to take a name over from the owner in a mark, and it may.
func (c *Client) MayTakeOver(ctx context.Context, key claim.Key, m ngrokapi.Mark) bool {
	return c.asksToTakeOver(m) && c.readOwnership(ctx, key, m).mayTakeOver()
}

func (c *Client) asksToTakeOver(m ngrokapi.Mark) bool {
	return m.Hub != "" && c.takeOverID() == m.OwnerID()
}

func (m *Manager) memberCluster(ctx context.Context, name string) (*v1alpha1.MemberCluster, error) {
	member := &v1alpha1.MemberCluster{}
	return member, m.accounts.Hub.Get(ctx, client.ObjectKey{Namespace: m.accounts.Namespace, Name: name}, member)
}

// MayAdopt reports whether the hub's administrator lets a cluster take over what ngrok-operator or another hub made.
func MayAdopt(scope *reconcile.Scope) bool {
	return slices.Contains(scope.Member.Spec.Adopt, v1alpha1.AdoptNgrok)
}

func (c *Client) takeOverID() string {
	return strings.TrimSpace(c.Scope.Object().GetAnnotations()[v1alpha1.TakeOverAnnotation])
}

// wasReleased reports whether a claim records that the namespace in a mark has given the name up.
func (c *Client) wasReleased(spec *claim.Spec, m ngrokapi.Mark) bool {
	return c.manager.hub.Owns(m.Hub) && slices.ContainsFunc(spec.Released, func(h claim.Holder) bool { return sameNamespace(h, holderOf(m)) })
}

// ConfirmMark reads a listed resource again, and returns failure.ErrStale if a copy has taken it over since it was listed.
func (c *Client) ConfirmMark(ctx context.Context, listed ngrokapi.Resource) error {
	current, found, err := ngrokapi.Refresh(ctx, c.API, listed)
	if found && current.Identity().Mark() != listed.Identity().Mark() {
		return failure.ErrStale
	}
	return err
}

// Delete deletes cloud endpoints or IP policies, each once the spoke and ngrok have confirmed that the object and the mark are as they were seen.
func Delete[T ngrokapi.Resource](ctx context.Context, c *Client, listed ...T) error {
	for _, resource := range listed {
		if err := c.Scope.ConfirmDeletion(ctx); err != nil {
			return err
		}
		if err := c.ConfirmMark(ctx, resource); err != nil {
			return err
		}
		log.FromContext(ctx).Info("Deleting a resource at ngrok", "id", resource.Identity().ID)
		if err := c.API.Delete(ctx, resource); err != nil {
			return err
		}
	}
	return nil
}

// CheckAvailable refuses an address or a domain that is marked for another object, unless its claim says what became of it.
func (c *Client) CheckAvailable(ctx context.Context, key claim.Key, resource ngrokapi.Record) error {
	m := resource.Mark()
	o := c.readOwnership(ctx, key, m)
	if m.Hub == "" || c.Owns(resource) {
		return nil
	}
	o.lostToOtherHub = c.LostToOtherHub(key, resource)
	return o.checkAvailable(c.ExplainOwner(key.Name, m))
}

// ownerExists reports whether the Service or Domain that a mark names is in the object's cluster.
func (c *Client) ownerExists(ctx context.Context, m ngrokapi.Mark) bool {
	_, err := ReadHolder(ctx, c.Scope.Client, holderOf(m))
	return m.ClusterID == c.Holder.ClusterID && err == nil
}

// ReadHolder reads the Service, endpoint or Domain that a claim or a mark names.
func ReadHolder(ctx context.Context, spoke client.Reader, h claim.Holder) (obj client.Object, _ error) {
	switch h.Kind {
	case AgentEndpointKind:
		obj = &ngrokv1alpha1.AgentEndpoint{}
	case CloudEndpointKind:
		obj = &ngrokv1alpha1.CloudEndpoint{}
	case "Domain":
		obj = &ingressv1alpha1.Domain{}
	default:
		obj = &corev1.Service{}
	}
	return obj, spoke.Get(ctx, client.ObjectKey{Namespace: h.Namespace, Name: h.Name}, obj)
}
