package cloudflaresim

import (
	"cmp"
	"encoding/hex"
	"net/http"
	"slices"
	"strings"
	"time"
)

const maxAccessName = 350

// Application is a self-hosted Access application.
type Application struct {
	// ID and AUD are the server's, and are ignored in a request.
	ID   string `json:"id,omitempty"`
	AUD  string `json:"aud,omitempty"`
	Type string `json:"type"`
	Name string `json:"name"`
	// Domain must be one of the Destinations.
	Domain       string        `json:"domain"`
	Destinations []Destination `json:"destinations"`
	// SelfHostedDomains is the deprecated form of Destinations. Replies have both, and in a request Destinations win.
	SelfHostedDomains []string `json:"self_hosted_domains,omitempty"`
	// Policies are the IDs of reusable policies. A reply has the policies themselves.
	Policies           []string `json:"policies"`
	SessionDuration    string   `json:"session_duration,omitempty"`
	IdentityProviders  []string `json:"allowed_idps"`
	AppLauncherVisible bool     `json:"app_launcher_visible"`
	CustomDenyURL      string   `json:"custom_deny_url,omitempty"`
}

// Destination is a hostname, with or without a path. Both may have wildcards.
type Destination struct {
	Type string `json:"type"`
	URI  string `json:"uri"`
}

// URIs returns the destinations' URIs.
func (app Application) URIs() (uris []string) {
	for _, destination := range app.Destinations {
		uris = append(uris, destination.URI)
	}
	return uris
}

type attachedPolicy struct {
	AccessPolicy

	Precedence int `json:"precedence"`
}

type applicationBody struct {
	Application

	Policies []attachedPolicy `json:"policies"`
}

func (a *Account) applicationBody(app *Application) applicationBody {
	body := applicationBody{Application: *app, Policies: []attachedPolicy{}}
	for i, id := range app.Policies {
		body.Policies = append(body.Policies, attachedPolicy{*a.policy(id), i + 1})
	}
	return body
}

func (a *Account) application(id string) *Application {
	return findFirst(a.access.applications, func(app *Application) bool { return app.ID == id })
}

func listApplications(a *Account, r *http.Request) (any, error) {
	var bodies []applicationBody
	for _, app := range a.access.applications {
		bodies = append(bodies, a.applicationBody(app))
	}
	return listAccess(bodies, r)
}

func getApplication(a *Account, r *http.Request) (any, error) {
	app := a.application(r.PathValue("id"))
	if app == nil {
		return nil, errNoSuchApplication
	}
	return a.applicationBody(app), nil
}

func writeApplication(a *Account, r *http.Request) (any, error) {
	body, err := readBody[Application](r)
	if err != nil {
		return nil, err
	}
	body.ID = r.PathValue("id")
	app, err := a.storeApplication(body)
	if err != nil {
		return nil, err
	}
	return a.applicationBody(app), nil
}

// storeApplication creates an application that has no ID, and replaces one that has. The AUD never changes.
func (a *Account) storeApplication(app Application) (*Application, error) {
	stored := a.application(app.ID)
	if app.ID != "" && stored == nil {
		return nil, errNoSuchApplication
	}
	if err := a.validateApplication(app); err != nil {
		return nil, err
	}
	if stored == nil {
		if len(a.access.applications) >= a.access.limits.Applications {
			return nil, invalidAccessRequest("the account has reached its limit of applications")
		}
		stored = &Application{ID: newAccessID(), AUD: hex.EncodeToString(randomBytes(32))}
		a.access.applications = append(a.access.applications, stored)
	}
	app.ID, app.AUD, app.SelfHostedDomains, app.SessionDuration = stored.ID, stored.AUD, app.URIs(), cmp.Or(app.SessionDuration, "24h")
	*stored = app
	return stored, nil
}

func (a *Account) validateApplication(app Application) error {
	_, badDuration := time.ParseDuration(cmp.Or(app.SessionDuration, "24h"))
	switch {
	case app.Type != "self_hosted":
		return invalidAccessRequest("the simulator has only self_hosted applications")
	case len(app.Name) > maxAccessName:
		return invalidAccessRequest("the name is too long")
	case len(app.Destinations) > a.access.limits.Destinations:
		return invalidAccessRequest("too many destinations for one app")
	case !slices.Contains(app.URIs(), app.Domain):
		return invalidAccessRequest("domain not included in destinations")
	case badDuration != nil:
		return invalidAccessRequest("session_duration is not a duration")
	case slices.ContainsFunc(app.Policies, func(id string) bool { return a.policy(id) == nil }):
		return invalidAccessRequest("a policy does not exist")
	}
	for _, id := range app.IdentityProviders {
		if !slices.ContainsFunc(a.access.identityProviders, func(p identityProvider) bool { return p.ID == id }) {
			return invalidAccessRequest("an identity provider does not exist")
		}
	}
	for _, destination := range app.Destinations {
		host, _, _ := strings.Cut(destination.URI, "/")
		inZone := slices.ContainsFunc(a.zones, func(zone *Zone) bool { return zone.covers(host) })
		if destination.Type != "public" || !inZone || strings.ContainsAny(destination.URI, "?# ") {
			return invalidAccessRequest("domain does not belong to zone")
		}
		if findFirst(a.access.applications, func(other *Application) bool {
			return other.ID != app.ID && slices.Contains(other.SelfHostedDomains, destination.URI)
		}) != nil {
			return errApplicationExists
		}
	}
	return nil
}

func deleteApplication(a *Account, r *http.Request) (any, error) {
	return deletedBody{r.PathValue("id")}, a.removeApplication(r.PathValue("id"))
}

func (a *Account) removeApplication(id string) error {
	if a.application(id) == nil {
		return errNoSuchApplication
	}
	a.access.applications = slices.DeleteFunc(a.access.applications, func(app *Application) bool { return app.ID == id })
	return nil
}

// Applications returns the account's applications, oldest first.
func (a *Account) Applications() (all []Application) {
	a.server.mu.Lock()
	defer a.server.mu.Unlock()
	for _, app := range a.access.applications {
		all = append(all, *app)
	}
	return all
}

// AddApplication makes an application for some URIs, with reusable policies.
func (a *Account) AddApplication(name string, uris []string, policyIDs ...string) (Application, error) {
	app := Application{Type: "self_hosted", Name: name, Domain: uris[0], Policies: policyIDs}
	for _, uri := range uris {
		app.Destinations = append(app.Destinations, Destination{Type: "public", URI: uri})
	}
	return a.SaveApplication(app)
}

// SaveApplication replaces an application, or creates one that has no ID.
func (a *Account) SaveApplication(app Application) (Application, error) {
	a.server.mu.Lock()
	defer a.server.mu.Unlock()
	defer a.server.notifyObservers()
	stored, err := a.storeApplication(app)
	if err != nil {
		return Application{}, err
	}
	return *stored, nil
}

// DeleteApplication deletes an application, which leaves its hostnames with no sign-in at the edge.
func (a *Account) DeleteApplication(id string) error {
	a.server.mu.Lock()
	defer a.server.mu.Unlock()
	defer a.server.notifyObservers()
	return a.removeApplication(id)
}
