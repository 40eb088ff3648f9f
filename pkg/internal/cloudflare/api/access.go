package api

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"k8s.io/utils/clock"

	"github.com/warren-operator/warren/pkg/internal/failure"
	"github.com/warren-operator/warren/pkg/internal/hub/providerapi"
	"github.com/warren-operator/warren/pkg/internal/names"
)

const (
	// MaxApplications is Cloudflare's limit for an account.
	MaxApplications = 500
	// MaxDestinations is Cloudflare's limit for one application.
	MaxDestinations = 50

	accessPerPage = 1000
	teamDomain    = ".cloudflareaccess.com"

	appsPermission         = "Access: Apps and Policies Edit"
	organizationPermission = "Access: Organizations, Identity Providers, and Groups Read"
)

// accessInventories are a replica's listings of Cloudflare Access.
type accessInventories struct {
	teams        *providerapi.Inventories[string]
	named        *providerapi.Inventories[[]Named]
	applications *providerapi.Inventories[[]Application]
	policies     *providerapi.Inventories[[]AccessPolicy]
}

func newAccessInventories(clock clock.PassiveClock) accessInventories {
	return accessInventories{
		teams: providerapi.NewInventories[string](clock), named: providerapi.NewInventories[[]Named](clock),
		applications: providerapi.NewInventories[[]Application](clock), policies: providerapi.NewInventories[[]AccessPolicy](clock),
	}
}

// AccessClient calls Cloudflare Access in one account.
type AccessClient struct {
	client    *Client
	accountID string
}

// Access returns a client for an account. Its refusals are remembered apart, so that they hold up no call for a tunnel or a record.
func (c Client) Access(accountID string) AccessClient {
	c.digest = names.Digest(c.digest, "access")
	return AccessClient{&c, accountID}
}

func (a AccessClient) path(parts ...string) string {
	segments := []string{"/accounts", url.PathEscape(a.accountID), "access"}
	for _, part := range parts {
		segments = append(segments, url.PathEscape(part))
	}
	return strings.Join(segments, "/")
}

// accessFailure is providerapi.Failure, and names the permission that a refused call takes.
func accessFailure(doing, permission string, err error) error {
	if err = providerapi.Failure(doing, err); providerapi.CredentialRefused(err) {
		return fmt.Errorf("%w: it needs %s", err, permission)
	}
	return err
}

// TeamName returns the first label of the account's TEAM.cloudflareaccess.com.
func (a AccessClient) TeamName(ctx context.Context) (string, error) {
	c := a.client
	return c.api.access.teams.Read(ctx, c.key(a.accountID), c.since, func() (string, error) {
		organization, err := call[struct {
			AuthDomain string `json:"auth_domain"`
		}](ctx, c, http.MethodGet, a.path("organizations"), nil)
		team, found := strings.CutSuffix(organization.AuthDomain, teamDomain)
		if providerapi.HasStatus(err, http.StatusNotFound) || (err == nil && (!found || team == "")) {
			return "", failure.Stalled("AccessNotSetUp", "the account has no team domain; set Zero Trust up in Cloudflare's dashboard")
		}
		return team, accessFailure("read the Zero Trust organization", organizationPermission, err)
	})
}

// Named is an Access group or an identity provider.
type Named struct {
	ID   string `json:"id"`
	Name string `json:"name"`
}

// Groups returns the account's Access groups.
func (a AccessClient) Groups(ctx context.Context) ([]Named, error) { return a.listNamed(ctx, "groups") }

// IdentityProviders returns the account's login methods.
func (a AccessClient) IdentityProviders(ctx context.Context) ([]Named, error) {
	return a.listNamed(ctx, "identity_providers")
}

func (a AccessClient) listNamed(ctx context.Context, collection string) ([]Named, error) {
	c := a.client
	return c.api.access.named.Read(ctx, c.key(a.accountID, collection), c.since, func() ([]Named, error) {
		all, err := list[Named](ctx, c, a.path(collection), url.Values{}, accessPerPage)
		return all, accessFailure("list Access "+strings.ReplaceAll(collection, "_", " "), organizationPermission, err)
	})
}

// identified is an item of a Collection.
type identified interface{ id() string }

// Collection is an account's applications, or its reusable policies.
type Collection[T identified] struct {
	access    AccessClient
	inventory *providerapi.Inventories[[]T]
	// segment is the collection's part of a path, and noun is for messages.
	segment, noun string
}

// Applications returns the account's applications.
func (a AccessClient) Applications() Collection[Application] {
	return Collection[Application]{a, a.client.api.access.applications, "apps", "an Access application"}
}

// Policies returns the account's reusable policies.
func (a AccessClient) Policies() Collection[AccessPolicy] {
	return Collection[AccessPolicy]{a, a.client.api.access.policies, "policies", "an Access policy"}
}

func (c Collection[T]) key() providerapi.Key { return c.access.client.key(c.access.accountID) }

// List returns all items. If the listing lacks one of the known IDs, that item is asked for, and the listing is not believed if it exists.
func (c Collection[T]) List(ctx context.Context, known ...string) ([]T, error) {
	doing := "list Access " + c.segment
	return c.inventory.Read(ctx, c.key(), c.access.client.since, func() ([]T, error) {
		all, err := list[T](ctx, c.access.client, c.access.path(c.segment), url.Values{}, accessPerPage)
		for _, id := range known {
			if err != nil || slices.ContainsFunc(all, func(item T) bool { return item.id() == id }) {
				continue
			}
			var exists bool
			if _, exists, err = c.Get(ctx, id); exists {
				err = fmt.Errorf("the listing lacks %s, which exists", id)
			}
		}
		return all, accessFailure(doing, appsPermission, err)
	})
}

// Get asks for one item by its ID.
func (c Collection[T]) Get(ctx context.Context, id string) (item T, found bool, err error) {
	item, err = call[T](ctx, c.access.client, http.MethodGet, c.access.path(c.segment, id), nil)
	if providerapi.HasStatus(err, http.StatusNotFound) {
		return item, false, nil
	} else if err == nil && item.id() == "" {
		err = errNoResult
	}
	return item, err == nil, accessFailure("look up "+c.noun, appsPermission, err)
}

// Save replaces an item, or creates one that has no ID.
func (c Collection[T]) Save(ctx context.Context, item T) error {
	body, err := json.Marshal(item)
	if err != nil {
		return err
	}
	method, path, doing := http.MethodPut, c.access.path(c.segment, item.id()), "change "
	if item.id() == "" {
		method, path, doing = http.MethodPost, c.access.path(c.segment), "create "
	}
	return c.inventory.Change(ctx, c.key(), names.Digest(path, string(body)), func(all []T) ([]T, error) {
		saved, err := call[T](ctx, c.access.client, method, path, json.RawMessage(body))
		if err == nil && saved.id() == "" {
			err = errNoResult
		}
		if i := slices.IndexFunc(all, func(other T) bool { return other.id() == saved.id() }); i >= 0 {
			all = slices.Replace(slices.Clone(all), i, i+1, saved)
		} else {
			all = append(slices.Clip(all), saved)
		}
		return all, accessFailure(doing+c.noun, appsPermission, err)
	})
}

// Delete deletes an item, unless it has gone already.
func (c Collection[T]) Delete(ctx context.Context, id string) error {
	return c.inventory.Change(ctx, c.key(), "delete "+id, func(all []T) ([]T, error) {
		_, err := call[json.RawMessage](ctx, c.access.client, http.MethodDelete, c.access.path(c.segment, id), nil)
		if providerapi.HasStatus(err, http.StatusNotFound) {
			err = nil
		}
		return slices.DeleteFunc(slices.Clone(all), func(item T) bool { return item.id() == id }), accessFailure("delete "+c.noun, appsPermission, err)
	})
}

// DestinationRefused says whether saving an application may have failed because of one of its destinations.
func DestinationRefused(err error) bool {
	return providerapi.HasStatus(err, http.StatusBadRequest) || providerapi.HasStatus(err, http.StatusConflict)
}

// asRead has all fields of an item. A PUT replaces the whole item, so those that Warren does not set are sent back.
type asRead map[string]json.RawMessage

// with encodes the fields as they were read, with those of own in their place, and without the dropped ones.
func (fields asRead) with(own any, dropped ...string) ([]byte, error) {
	merged := asRead{}
	for key, value := range fields {
		if !slices.Contains(dropped, key) {
			merged[key] = value
		}
	}
	encoded, err := json.Marshal(own)
	if err = cmp.Or(err, json.Unmarshal(encoded, &merged)); err != nil {
		return nil, err
	}
	return json.Marshal(merged)
}
