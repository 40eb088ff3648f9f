package cloudflaresim

import (
	"cmp"
	"encoding/hex"
	"net/http"
	"slices"
	"time"
)

const defaultTokenDuration = 8760 * time.Hour

// ServiceToken is a service token as the API shows it.
type ServiceToken struct {
	ID       string `json:"id"`
	Name     string `json:"name"`
	ClientID string `json:"client_id"`
	// ClientSecret is in the replies to creation and rotation, and in no other.
	ClientSecret  string    `json:"client_secret,omitempty"`
	SecretVersion int       `json:"client_secret_version"`
	Duration      string    `json:"duration"`
	Enabled       bool      `json:"enabled"`
	ExpiresAt     time.Time `json:"expires_at"`
	CreatedAt     time.Time `json:"created_at"`
	UpdatedAt     time.Time `json:"updated_at"`
}

type serviceToken struct {
	ServiceToken

	secret string
	// previousSecret works until previousUntil.
	previousSecret string
	previousUntil  time.Time
}

type tokenSettings struct {
	Name     string `json:"name"`
	Duration string `json:"duration"`
	Enabled  *bool  `json:"enabled"`
	// SecretVersion is accepted, since the SDK sends it. Rotating by raising it is not simulated.
	SecretVersion int `json:"client_secret_version"`
}

func (a *Account) serviceToken(id string) *serviceToken {
	return findFirst(a.access.tokens, func(t *serviceToken) bool { return t.ID == id })
}

func withServiceToken(needed Permission, run func(*Account, *serviceToken, *http.Request) (any, error)) operation {
	return inAccount(needed, func(a *Account, r *http.Request) (any, error) {
		if token := a.serviceToken(r.PathValue("id")); token != nil {
			return run(a, token, r)
		}
		return nil, refuse(http.StatusNotFound, codeUnspecified, "the service token does not exist")
	})
}

func (t *serviceToken) accepts(clientID, secret string, now time.Time) bool {
	isSecret := secret == t.secret || (secret == t.previousSecret && now.Before(t.previousUntil))
	return clientID == t.ClientID && isSecret && t.Enabled && now.Before(t.ExpiresAt)
}

// renewSecret returns the token with its new secret.
func (t *serviceToken) renewSecret() ServiceToken {
	t.previousSecret, t.secret = t.secret, "cfast_"+hex.EncodeToString(randomBytes(24))
	t.SecretVersion++
	shown := t.ServiceToken
	shown.ClientSecret = t.secret
	return shown
}

// update applies the settings that are given. A duration counts from now.
func (t *serviceToken) update(settings tokenSettings, now time.Time) error {
	if settings.Duration != "" {
		duration, err := time.ParseDuration(settings.Duration)
		if err != nil || duration <= 0 {
			return invalidAccessRequest("duration is not a duration")
		}
		t.Duration, t.ExpiresAt = settings.Duration, now.Add(duration)
	}
	if settings.Enabled != nil {
		t.Enabled = *settings.Enabled
	}
	t.Name, t.UpdatedAt = cmp.Or(settings.Name, t.Name), now
	return nil
}

func (a *Account) listedTokens() (all []ServiceToken) {
	for _, token := range a.access.tokens {
		all = append(all, token.ServiceToken)
	}
	return all
}

func listServiceTokens(a *Account, r *http.Request) (any, error) {
	return listAccess(a.listedTokens(), r)
}

func getServiceToken(_ *Account, t *serviceToken, _ *http.Request) (any, error) {
	return t.ServiceToken, nil
}

func createServiceToken(a *Account, r *http.Request) (any, error) {
	settings, err := readBody[tokenSettings](r)
	if err != nil {
		return nil, err
	}
	return a.issueToken(settings)
}

func (a *Account) issueToken(settings tokenSettings) (ServiceToken, error) {
	if settings.Name == "" || len(settings.Name) > maxAccessName {
		return ServiceToken{}, invalidAccessRequest("the name is missing or too long")
	}
	if len(a.access.tokens) >= a.access.limits.ServiceTokens {
		return ServiceToken{}, invalidAccessRequest("the account has reached its limit of service tokens")
	}
	now := a.server.timestamp()
	token := &serviceToken{ServiceToken: ServiceToken{ID: newAccessID(), ClientID: newID() + ".access", Enabled: true, CreatedAt: now}}
	settings.Duration = cmp.Or(settings.Duration, "8760h")
	if err := token.update(settings, now); err != nil {
		return ServiceToken{}, err
	}
	a.access.tokens = append(a.access.tokens, token)
	return token.renewSecret(), nil
}

func updateServiceToken(a *Account, t *serviceToken, r *http.Request) (any, error) {
	settings, err := readBody[tokenSettings](r)
	if err == nil {
		err = t.update(settings, a.server.timestamp())
	}
	return t.ServiceToken, err
}

// rotateServiceToken keeps the client ID and the expiry. The previous secret stops working at once, unless the request gives it a time.
func rotateServiceToken(a *Account, t *serviceToken, r *http.Request) (_ any, err error) {
	type rotation struct {
		PreviousUntil time.Time `json:"previous_client_secret_expires_at"`
	}
	var body rotation
	if r.ContentLength != 0 {
		if body, err = readBody[rotation](r); err != nil {
			return nil, err
		}
	}
	t.previousUntil, t.UpdatedAt = body.PreviousUntil, a.server.timestamp()
	return t.renewSecret(), nil
}

func refreshServiceToken(a *Account, t *serviceToken, _ *http.Request) (any, error) {
	t.ExpiresAt, t.UpdatedAt = t.ExpiresAt.Add(defaultTokenDuration), a.server.timestamp()
	return t.ServiceToken, nil
}

func deleteServiceToken(a *Account, t *serviceToken, _ *http.Request) (any, error) {
	namesToken := func(rule AccessRule) bool { return rule.ServiceToken != nil && rule.ServiceToken.TokenID == t.ID }
	if findFirst(a.access.policies, func(p *AccessPolicy) bool { return slices.ContainsFunc(p.rules(), namesToken) }) != nil {
		return nil, badRequest(codeServiceTokenInUse, "access.api.error.service_token_in_use")
	}
	a.access.tokens = slices.DeleteFunc(a.access.tokens, func(other *serviceToken) bool { return other == t })
	return t.ServiceToken, nil
}

// ServiceTokens returns the account's tokens without their secrets, oldest first.
func (a *Account) ServiceTokens() []ServiceToken {
	a.server.mu.Lock()
	defer a.server.mu.Unlock()
	return a.listedTokens()
}

// AcceptsServiceToken reports whether a visitor's client ID and secret are those of a valid token, whichever policies name it.
func (a *Account) AcceptsServiceToken(visitor Visitor) bool {
	a.server.mu.Lock()
	defer a.server.mu.Unlock()
	return findFirst(a.access.tokens, func(t *serviceToken) bool { return t.accepts(visitor.ClientID, visitor.ClientSecret, a.server.now()) }) != nil
}

// AddServiceToken issues a token for a year, and returns it with its secret.
func (a *Account) AddServiceToken(name string) (ServiceToken, error) {
	a.server.mu.Lock()
	defer a.server.mu.Unlock()
	return a.issueToken(tokenSettings{Name: name})
}
