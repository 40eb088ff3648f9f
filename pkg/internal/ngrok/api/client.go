// Package api is the part of ngrok's API that Warren uses. The ngrok controllers and the check and prune commands call it.
//
// Listings are cached for each API key, and each write updates the cache. The errors are those of package
// failure, with a cause and a remedy, and never quote the key: return them from the reconcile.
package api

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	sdk "github.com/ngrok/ngrok-api-go/v7"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/utils/clock"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/hub/providerapi"
	"github.com/warren-operator/warren/pkg/internal/names"
	"github.com/warren-operator/warren/pkg/internal/version"
)

const (
	// DefaultURL is where ngrok's API is.
	DefaultURL = "https://api.ngrok.com"
	// APIKeyName is the key under which a Secret has an ngrok API key.
	APIKeyName = "NGROK_API_KEY"

	// recheckAge is how old a listing may be for something to count as absent from it.
	recheckAge = 2 * time.Second
)

// Info describes ngrok to the hub.
var Info = providerapi.Info{
	Name: v1alpha1.ProviderNgrok, CredentialKeys: []string{APIKeyName}, Quota: providerapi.Quota{Calls: 120, Window: time.Minute},
	Collections: []string{"reserved_addrs", "reserved_domains", "endpoints", "ip_policies", "ip_policy_rules", "credentials"},
}

// API is a replica's access to ngrok, for all accounts.
type API struct {
	url   string
	http  *http.Client
	clock clock.PassiveClock

	addresses   *collection[Address]
	domains     *collection[Domain]
	endpoints   *collection[Endpoint]
	ipPolicies  *collection[IPPolicy]
	ipRules     *collection[IPRule]
	credentials *collection[Credential]
	// online has the cloud endpoints together with the agents' endpoints.
	online *collection[Endpoint]
}

// New returns an API at the given base URL.
func New(baseURL string, clock clock.PassiveClock, settings providerapi.Settings) *API {
	api := &API{
		url: baseURL, http: providerapi.NewClient(Info, clock, settings), clock: clock,
		addresses:   newCollection[Address](clock, "reserved_addrs", "ra_", "TCP addresses"),
		domains:     newCollection[Domain](clock, "reserved_domains", "rd_", "domains"),
		endpoints:   newCollection[Endpoint](clock, "endpoints", "ep_", "cloud endpoints"),
		ipPolicies:  newCollection[IPPolicy](clock, "ip_policies", "ipp_", "IP policies"),
		ipRules:     newCollection[IPRule](clock, "ip_policy_rules", "ipr_", "IP policy rules"),
		credentials: newCollection[Credential](clock, "credentials", "cr_", "authtokens"),
		online:      newCollection[Endpoint](clock, "endpoints", "ep_", "endpoints"),
	}
	api.endpoints.query = url.Values{"filter": {`obj.type == "cloud"`}}
	return api
}

// Verify implements provider.Verifier. It makes the listing that Services begin with, and so shares it.
func (a *API) Verify(ctx context.Context, spec v1alpha1.ProviderAccountSpec, apiKey string, since time.Time) (zones []string, _ error) {
	_, err := a.Client(apiKey, since).Spending(spec.AccountID).Addresses(ctx)
	return nil, err
}

// Client calls ngrok with one API key, for one reconcile.
type Client struct {
	api    *API
	sdk    *sdk.BaseClient
	apiKey string
	key    providerapi.Key
	since  time.Time
	budget string
	// expected are the IDs that a listing must not lack without ngrok being asked for them.
	expected []string
}

// Client returns a Client whose reads are no older than since.
func (a *API) Client(apiKey string, since time.Time) *Client {
	config := sdk.NewClientConfig(apiKey, sdk.WithBaseURL(a.url), sdk.WithHTTPClient(a.http), sdk.WithUserAgent(version.UserAgent()))
	return &Client{api: a, sdk: sdk.NewBaseClient(config), apiKey: apiKey, key: providerapi.Key{Credential: names.Digest(apiKey)}, since: since}
}

// Spending returns a Client that draws on an account's budget, if accountID is set, rather than on its API key's.
func (c Client) Spending(accountID string) *Client {
	c.budget = strings.TrimSpace(accountID)
	return &c
}

// Since returns a Client whose listings are also no older than since.
func (c Client) Since(since time.Time) *Client {
	if since.After(c.since) {
		c.since = since
	}
	return &c
}

func (c *Client) call(ctx context.Context, method string, target url.URL, body, reply any) error {
	if c.budget != "" {
		ctx = providerapi.Spending(ctx, c.budget)
	}
	err := c.sdk.Do(ctx, method, &target, body, reply)
	if refused, ok := errors.AsType[*sdk.Error](err); ok && c.apiKey != "" {
		refused.Msg = strings.ReplaceAll(refused.Msg, c.apiKey, "<API key>") // The message goes into conditions, which a spoke can read.
	}
	return err
}

// Resource is anything in an account.
type Resource interface{ Identity() Record }

// collection is one kind of resource, with what each key last listed of it.
type collection[T Resource] struct {
	path, idPrefix, plural string
	query                  url.Values
	inventories            *providerapi.Inventories[[]T]
	// gone has the IDs that ngrok has lately said it does not know, by API key.
	gone *cache.Expiring
}

func newCollection[T Resource](clock clock.PassiveClock, path, idPrefix, plural string) *collection[T] {
	return &collection[T]{path: path, idPrefix: idPrefix, plural: plural, inventories: providerapi.NewInventories[[]T](clock), gone: cache.NewExpiring()}
}

// list returns all resources, oldest first, including those that the client expects and the listing left out.
func (k *collection[T]) list(ctx context.Context, c *Client) ([]T, error) {
	listed, err := k.inventories.Read(ctx, c.key, c.since, func() (all []T, err error) {
		ctx, query := providerapi.Paging(ctx), url.Values{}
		maps.Copy(query, k.query)
		for {
			page, more, err := k.page(ctx, c, query)
			if err != nil {
				return nil, callFailed("list "+k.plural, err)
			}
			if all = append(all, page...); !more || len(page) == 0 {
				slices.Reverse(all)
				return all, nil
			}
			query.Set("before_id", page[len(page)-1].Identity().ID)
		}
	})
	if err != nil {
		return nil, err
	}
	return k.withExpected(ctx, c, listed)
}

func (k *collection[T]) page(ctx context.Context, c *Client, query url.Values) (items []T, more bool, err error) {
	var reply map[string]json.RawMessage
	if err := c.call(ctx, http.MethodGet, url.URL{Path: "/" + k.path, RawQuery: query.Encode()}, nil, &reply); err != nil {
		return nil, false, err
	}
	// A reply without the list must not pass for an empty account.
	if json.Unmarshal(reply[k.path], &items) != nil {
		return nil, false, errGarbled
	}
	var next string
	_ = json.Unmarshal(reply["next_page_uri"], &next) // It is null or absent on the last page.
	return items, next != "", nil
}

// find lists again before it reports that nothing matches, since another replica or a person may have just made the resource.
func (k *collection[T]) find(ctx context.Context, c *Client, match func(T) bool) (item T, found bool, err error) {
	for _, c := range []*Client{c, c.Since(c.api.clock.Now().Add(-recheckAge))} {
		all, err := k.list(ctx, c)
		if err != nil {
			return item, false, err
		}
		if i := slices.IndexFunc(all, match); i >= 0 {
			return all[i], true, nil
		}
	}
	return item, false, nil
}

// create makes a resource. Calls with the same name share the backoff after a failure.
func (k *collection[T]) create(ctx context.Context, c *Client, doing, name string, body any) (created T, err error) {
	err = k.inventories.Change(ctx, c.key, name, func(all []T) ([]T, error) {
		if err := c.call(ctx, http.MethodPost, url.URL{Path: "/" + k.path}, body, &created); err != nil {
			return nil, callFailed(doing, err)
		} else if created.Identity().ID == "" {
			return nil, callFailed(doing, errGarbled)
		}
		return append(slices.Clip(all), withoutSecret(created)), nil
	})
	return created, err
}

func (k *collection[T]) update(ctx context.Context, c *Client, doing, id string, body any) (Resource, error) {
	var updated T
	err := k.inventories.Change(ctx, c.key, callName(id, body), func(all []T) ([]T, error) {
		if err := c.call(ctx, http.MethodPatch, k.item(id), body, &updated); err != nil {
			return nil, callFailed(doing, err)
		}
		all = slices.Clone(all)
		if i := slices.IndexFunc(all, hasID[T](id)); i >= 0 {
			all[i] = updated
		}
		return all, nil
	})
	return updated, err
}

func (k *collection[T]) remove(ctx context.Context, c *Client, doing, id string) error {
	return k.inventories.Change(ctx, c.key, id, func(all []T) ([]T, error) {
		if err := c.call(ctx, http.MethodDelete, k.item(id), nil, nil); err != nil && !sdk.IsNotFound(err) {
			return nil, callFailed(doing, err)
		}
		k.noteGone(c, id)
		return slices.DeleteFunc(slices.Clone(all), hasID[T](id)), nil
	})
}

func hasID[T Resource](id string) func(T) bool {
	return func(item T) bool { return item.Identity().ID == id }
}

// withoutSecret returns what the cache may keep of a new resource: all but an authtoken's value.
func withoutSecret[T Resource](created T) T {
	if token, isToken := any(&created).(*Credential); isToken {
		token.Token = ""
	}
	return created
}

// callName tells calls apart by their content, so that a corrected call does not wait out the backoff of the one that failed.
func callName(target string, body any) string {
	encoded, _ := json.Marshal(body) //nolint:errchkjson // If it fails, so does the call.
	return names.Digest(target, string(encoded))
}

func (k *collection[T]) item(id string) url.URL { return url.URL{Path: "/" + k.path + "/" + id} }

// goneTTL is how long an ID that ngrok does not know is not asked for again.
const goneTTL = time.Minute

// idPattern keeps an ID that a spoke wrote from changing the path of a call.
var idPattern = regexp.MustCompile(`^[a-z]+_[A-Za-z0-9]{1,64}$`)

// Expecting returns a Client whose listings have the resources with these IDs, unless ngrok answers 404
// when asked for the ID. A listing can be empty or partial, so absence from it proves nothing.
func (c Client) Expecting(ids ...string) *Client {
	c.expected = slices.Concat(c.expected, ids)
	return &c
}

// withExpected adds to a listing the expected resources that it lacks and that exist.
func (k *collection[T]) withExpected(ctx context.Context, c *Client, all []T) ([]T, error) {
	for _, id := range c.expected {
		if !strings.HasPrefix(id, k.idPrefix) || slices.ContainsFunc(all, hasID[T](id)) {
			continue
		}
		if _, gone := k.gone.Get(goneKey(c, id)); gone {
			continue
		}
		item, found, err := k.get(ctx, c, id)
		if err != nil {
			return nil, err
		}
		if found {
			all = withItem(all, item.(T))
		}
	}
	return all, nil
}

// get asks ngrok for one resource, and corrects the cached listing by the answer.
func (k *collection[T]) get(ctx context.Context, c *Client, id string) (_ Resource, found bool, err error) {
	var item T
	if !idPattern.MatchString(id) {
		return item, false, nil
	}
	err = k.inventories.Change(ctx, c.key, "get "+id, func(all []T) ([]T, error) {
		err := c.call(ctx, http.MethodGet, k.item(id), nil, &item)
		if sdk.IsNotFound(err) {
			k.noteGone(c, id)
			return slices.DeleteFunc(slices.Clone(all), hasID[T](id)), nil
		}
		if err == nil && item.Identity().ID != id {
			err = errGarbled
		}
		if err != nil {
			return nil, callFailed("read one of the "+k.plural, err)
		}
		found = true
		return withItem(all, item), nil
	})
	return item, found, err
}

// withItem returns a copy of a listing that has this version of an item. An item that
// was missing goes first, so that it is preferred to any that was made in its place.
func withItem[T Resource](all []T, item T) []T {
	i := slices.IndexFunc(all, hasID[T](item.Identity().ID))
	if i < 0 {
		return slices.Concat([]T{item}, all)
	}
	all = slices.Clone(all)
	all[i] = item
	return all
}

func (k *collection[T]) noteGone(c *Client, id string) { k.gone.Set(goneKey(c, id), nil, goneTTL) }

func goneKey(c *Client, id string) string { return c.key.Credential + "/" + id }

// anyCollection is a collection of any kind of resource. Each Resource that it returns is of that kind, even beside an error.
type anyCollection interface {
	get(ctx context.Context, c *Client, id string) (Resource, bool, error)
	update(ctx context.Context, c *Client, doing, id string, body any) (Resource, error)
	remove(ctx context.Context, c *Client, doing, id string) error
}

// collectionOf returns a resource's collection, and for messages its name and the verb for deleting it.
func (a *API) collectionOf(resource Resource) (_ anyCollection, name, deleteVerb string) {
	switch r := resource.(type) {
	case Address:
		return a.addresses, "TCP address " + r.Addr, "release"
	case Domain:
		return a.domains, "domain " + r.Domain, "release"
	case Endpoint:
		return a.endpoints, "cloud endpoint " + r.URL, "delete"
	case IPPolicy:
		return a.ipPolicies, "IP policy " + r.ID, "delete"
	case IPRule:
		return a.ipRules, "the rule for " + r.CIDR, "remove"
	case Credential:
		return a.credentials, "an authtoken", "revoke"
	}
	panic(fmt.Sprintf("%T is no kind of resource at ngrok", resource))
}

// Refresh reads a resource by its ID, as it is now.
func Refresh[T Resource](ctx context.Context, c *Client, resource T) (current T, found bool, _ error) {
	collection, _, _ := c.api.collectionOf(resource)
	item, found, err := collection.get(ctx, c, resource.Identity().ID)
	return item.(T), found, err
}

// Update sets the fields of a resource that the settings have, and leaves the others. Notes suit every kind of resource.
func Update[T Resource, S Notes | DomainSettings | EndpointSettings](ctx context.Context, c *Client, resource T, settings S) (T, error) {
	collection, name, _ := c.api.collectionOf(resource)
	updated, err := collection.update(ctx, c, "update "+name, resource.Identity().ID, settings)
	return updated.(T), err
}

// Delete deletes a resource. A TCP address can never be had again, and an IP policy takes its rules with it.
func (c *Client) Delete(ctx context.Context, resource Resource) error {
	collection, name, verb := c.api.collectionOf(resource)
	return collection.remove(ctx, c, verb+" "+name, resource.Identity().ID)
}
