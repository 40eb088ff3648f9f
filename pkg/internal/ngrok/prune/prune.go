// Package prune finds and deletes the ngrok resources that have a hub's mark, for admin/leftover,
// which decides what may be deleted.
package prune

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ingressv1alpha1 "github.com/warren-operator/warren/pkg/apis/ngrok/ingress/v1alpha1"
	ngrokv1 "github.com/warren-operator/warren/pkg/apis/ngrok/v1"
	ngrokv1alpha1 "github.com/warren-operator/warren/pkg/apis/ngrok/v1alpha1"
	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/admin/leftover"
	"github.com/warren-operator/warren/pkg/internal/hostname"
	"github.com/warren-operator/warren/pkg/internal/hub/claim"
	"github.com/warren-operator/warren/pkg/internal/hub/providerapi"
	ngrokaccount "github.com/warren-operator/warren/pkg/internal/ngrok/account"
	"github.com/warren-operator/warren/pkg/internal/ngrok/agent/contract"
	ngrokapi "github.com/warren-operator/warren/pkg/internal/ngrok/api"
	"github.com/warren-operator/warren/pkg/internal/ngrok/check"
)

// Provider describes ngrok to admin/leftover.
func Provider(api *ngrokapi.API, since time.Time) *leftover.Provider {
	return &leftover.Provider{
		Info: ngrokapi.Info, Kinds: check.Kinds, OptionalKinds: check.OptionalKinds,
		Owners: owners, References: references, SecretOf: secretOf,
		Open: func(spec v1alpha1.ProviderAccountSpec, key string) leftover.Account {
			return ngrokAccount{api.Client(key, since).Spending(spec.AccountID)}
		},
		OpenSecret: func(secret *corev1.Secret, _ any) (leftover.Account, error) {
			key := providerapi.Credential(secret.Data[ngrokapi.APIKeyName])
			if key == "" {
				return nil, errors.New("it has no usable " + ngrokapi.APIKeyName)
			}
			return ngrokAccount{api.Client(key, since)}, nil
		},
	}
}

type ngrokAccount struct{ api *ngrokapi.Client }

func (a ngrokAccount) List(ctx context.Context, hubID string) ([]leftover.Resource, error) {
	var marked []leftover.Resource
	// The first call shows whether the key works, so that a refused one is tried only once.
	err := listMarked(ctx, &marked, hubID, a.api.Addresses)
	if err == nil {
		err = cmp.Or(listMarked(ctx, &marked, hubID, a.api.Domains), listMarked(ctx, &marked, hubID, a.api.Endpoints),
			listMarked(ctx, &marked, hubID, a.api.IPPolicies), listMarked(ctx, &marked, hubID, a.api.Credentials))
	}
	return marked, err
}

func listMarked[T ngrokapi.Resource](ctx context.Context, into *[]leftover.Resource, hubID string, list func(context.Context) ([]T, error)) error {
	items, err := list(ctx)
	for _, item := range items {
		if r, ours := ngrokResource(hubID, item); ours {
			*into = append(*into, r)
		}
	}
	return err
}

// ngrokResource returns an item as a Resource, whose Details are the item itself.
func ngrokResource(hubID string, item ngrokapi.Resource) (_ leftover.Resource, ours bool) {
	id, mark := item.Identity().ID, item.Identity().Mark()
	object := claim.Holder{Cluster: mark.Cluster, ClusterID: mark.ClusterID, Kind: mark.Kind, Namespace: mark.Namespace, Name: mark.Name}
	r := leftover.Resource{ID: id, Name: id, Owner: leftover.Owner{ID: leftover.IDOf(object), Object: object}, Details: item}
	if mark.Adopted {
		r.Protected = "a user or ngrok-operator reserved it"
	}
	// What uses a resource is deleted before that resource, as ngrok refuses to release a domain that is in use.
	switch item := item.(type) {
	case ngrokapi.Endpoint:
		r.Kind, r.DeletionOrder = "cloud endpoint", 0
		r.Name, r.Claim, r.Pooled = item.URL, ngrokaccount.KeyOf(v1alpha1.ClaimURL, item.URL), item.Pooled
	case ngrokapi.Credential:
		r.Kind, r.DeletionOrder = "authtoken", 1
		r.Owner.ID = agentOf(object)
	case ngrokapi.IPPolicy:
		r.Kind, r.DeletionOrder = "IP policy", 2
		r.Claim, r.Referable = ngrokaccount.KeyOf(v1alpha1.ClaimIPPolicy, id), true
	case ngrokapi.Domain:
		r.Kind, r.DeletionOrder = "domain", 3
		r.Name, r.Claim, r.Referable = item.Domain, ngrokaccount.DomainKey(item.Domain), true
	case ngrokapi.Address:
		r.Kind, r.DeletionOrder = "TCP address", 4
		r.Name, r.Claim, r.Referable = item.Addr, ngrokaccount.AddressKey(item.Addr), true
	}
	return r, mark.Hub == hubID
}

func (a ngrokAccount) Get(ctx context.Context, hubID string, r leftover.Resource) (_ leftover.Resource, found bool, err error) {
	item, found, err := ngrokapi.Refresh(ctx, a.api, r.Details.(ngrokapi.Resource))
	now, ours := ngrokResource(hubID, item)
	return now, found && ours, err
}

func (a ngrokAccount) Usage(ctx context.Context, r leftover.Resource, since time.Time) leftover.Usage {
	if _, isEndpoint := r.Details.(ngrokapi.Endpoint); isEndpoint {
		return leftover.Usage{Serves: true, Detail: "yes: it is online"}
	}
	online, err := a.api.Since(since).OnlineEndpoints(ctx)
	if err != nil {
		return leftover.UnknownUsage(err)
	}
	if i := slices.IndexFunc(online, func(e ngrokapi.Endpoint) bool { return uses(e, r) }); i >= 0 {
		return leftover.Usage{Serves: true, Detail: "yes: " + online[i].URL + " is online"}
	}
	return leftover.Usage{Detail: "no: no endpoint uses it"}
}

// uses reports whether an endpoint that is online seems to depend on the resource.
func uses(e ngrokapi.Endpoint, r leftover.Resource) bool {
	url, _ := contract.ParseURL(e.URL) // A URL that cannot be parsed has no host, and matches no name.
	switch item := r.Details.(type) {
	case ngrokapi.IPPolicy:
		return strings.Contains(e.TrafficPolicy, r.ID)
	case ngrokapi.Credential:
		// An endpoint does not say which authtoken its agent has, so any that the ACL allows counts. An empty ACL allows all.
		return !e.IsCloud() && (len(item.ACL) == 0 || slices.ContainsFunc(item.ACL, func(rule string) bool {
			pattern := strings.TrimPrefix(rule, "bind:")
			return pattern == "*" || pattern == url.Address() || hostname.Covers(pattern, url.Host)
		}))
	default:
		return hostname.Covers(r.Name, reservationOf(e.URL))
	}
}

func (a ngrokAccount) Delete(ctx context.Context, r leftover.Resource) error {
	return a.api.Delete(ctx, r.Details.(ngrokapi.Resource))
}

var ipPolicyID = regexp.MustCompile(`ipp_[A-Za-z0-9]+`)

// secretOf returns the Secret that an object names for its credential. Most Services are not served through ngrok, and name none.
func secretOf(object client.Object) leftover.SecretRef {
	if service, is := object.(*corev1.Service); is && ptr.Deref(service.Spec.LoadBalancerClass, "") != "ngrok" {
		return leftover.SecretRef{}
	}
	name := strings.TrimSpace(object.GetAnnotations()[v1alpha1.CredentialFromAnnotation])
	return leftover.SecretRef{ObjectKey: client.ObjectKey{Namespace: object.GetNamespace(), Name: name}}
}

// owners returns an object itself and, for an AgentEndpoint, the agents of its namespace.
func owners(object claim.Holder) []leftover.OwnerID {
	if object.Kind != "AgentEndpoint" {
		return []leftover.OwnerID{leftover.IDOf(object)}
	}
	return []leftover.OwnerID{leftover.IDOf(object), agentOf(object)}
}

// agentOf returns the owner of the authtokens in an object's namespace. An authtoken is
// marked for an agent and has no claim, so it counts as held while its namespace has an AgentEndpoint.
func agentOf(object claim.Holder) leftover.OwnerID {
	return leftover.IDOf(claim.Holder{ClusterID: object.ClusterID, Namespace: object.Namespace})
}

// references returns the hosts, addresses and IP policies that an object names. They may have been made for another object.
func references(object client.Object) []string {
	switch object := object.(type) {
	case *v1alpha1.FleetClaim:
		if object.Spec.Type == v1alpha1.ClaimURL {
			return []string{reservationOf(object.Spec.Name)}
		}
	case *corev1.Service:
		_, named := ngrokaccount.Annotation(object, "url")
		_, computed := ngrokaccount.Annotation(object, "computed-url")
		return []string{reservationOf(named), reservationOf(computed)}
	case *ingressv1alpha1.Domain:
		host, _ := hostname.Clean(object.Spec.Domain) // An invalid domain names nothing.
		if object.Status.ID != "" {
			return []string{host}
		}
		// The status may not name the wildcard that serves the host: a restore or an older CRD drops that field.
		return []string{host, ngrokaccount.WildcardOver(host)}
	case *ingressv1alpha1.IPPolicy:
		return []string{object.Status.ID}
	case *ngrokv1alpha1.AgentEndpoint:
		return append(ipPoliciesIn(object.Spec), reservationOf(object.Spec.URL))
	case *ngrokv1alpha1.CloudEndpoint:
		return append(ipPoliciesIn(object.Spec), reservationOf(object.Spec.URL))
	case *ngrokv1.TrafficPolicy:
		return ipPoliciesIn(object.Spec)
	case *ngrokv1alpha1.NgrokTrafficPolicy:
		return ipPoliciesIn(object.Spec)
	}
	return nil
}

// ipPoliciesIn searches a spec's text, so that a traffic policy that is broken for now still protects what it names.
func ipPoliciesIn(spec any) []string {
	text, _ := json.Marshal(spec) //nolint:errchkjson // It was decoded from JSON.
	return ipPolicyID.FindAllString(string(text), -1)
}

// reservationOf returns the address or the host that a URL needs to have reserved. It is empty for an invalid URL.
func reservationOf(url string) string {
	parsed, _ := contract.ParseURL(url)
	if parsed.Scheme == "tcp" {
		return parsed.Address()
	}
	return parsed.Host
}
