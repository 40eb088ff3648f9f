package api

import (
	"context"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/warren-operator/warren/pkg/internal/failure"
	"github.com/warren-operator/warren/pkg/internal/hub/providerapi"
	"github.com/warren-operator/warren/pkg/internal/names"
)

const (
	// MaxServiceTokens is how many an account may have.
	MaxServiceTokens = 50

	serviceTokensPerPage  = 100
	codeServiceTokenInUse = "12139"
)

// ServiceToken is a credential with which a machine passes Cloudflare Access.
type ServiceToken struct {
	ID       string `json:"id"`
	Name     string `json:"name"`
	ClientID string `json:"client_id"`
	// SecretVersion rises with each rotation. It is zero if the reply leaves it out.
	SecretVersion int64     `json:"client_secret_version"`
	ExpiresAt     time.Time `json:"expires_at"`
}

// IssuedToken is a token with its secret, which Cloudflare shows only in the reply that makes it.
type IssuedToken struct {
	ServiceToken

	ClientSecret string `json:"client_secret"`
}

type tokenSettings struct {
	Name     string `json:"name"`
	Duration string `json:"duration"`
}

// ForServiceTokens returns a client whose refusals are remembered apart, so that a missing permission for tokens holds up no other call.
func (c Client) ForServiceTokens() *Client {
	c.digest = names.Digest(c.digest, "service tokens")
	return &c
}

func serviceTokensPath(accountID string) string {
	return "/accounts/" + url.PathEscape(accountID) + "/access/service_tokens"
}

func serviceTokenPath(accountID, id string) string {
	return serviceTokensPath(accountID) + "/" + url.PathEscape(id)
}

// ServiceTokens returns an account's tokens. If the listing lacks the one with the expected ID, that is asked for by itself.
func (c *Client) ServiceTokens(ctx context.Context, accountID, expectedID string) ([]ServiceToken, error) {
	all, err := c.api.serviceTokens.Read(ctx, c.key(accountID), c.since, func() ([]ServiceToken, error) {
		all, err := list[ServiceToken](ctx, c, serviceTokensPath(accountID), url.Values{}, serviceTokensPerPage)
		return all, providerapi.Failure("list service tokens, which takes Access: Service Tokens Edit", err)
	})
	if err != nil || expectedID == "" || slices.ContainsFunc(all, func(token ServiceToken) bool { return token.ID == expectedID }) {
		return all, err
	}
	unlisted, err := c.api.serviceTokens.Read(ctx, c.key(accountID, expectedID), c.since, func() ([]ServiceToken, error) {
		token, err := call[ServiceToken](ctx, c, http.MethodGet, serviceTokenPath(accountID, expectedID), nil)
		if providerapi.HasStatus(err, http.StatusNotFound) {
			return nil, nil
		}
		return []ServiceToken{token}, providerapi.Failure("look up a service token", err)
	})
	return slices.Concat(all, unlisted), err
}

// CreateServiceToken makes a token that is valid for a duration.
func (c *Client) CreateServiceToken(ctx context.Context, accountID, name string, duration time.Duration) (IssuedToken, error) {
	return c.issue(ctx, accountID, "create a service token", serviceTokensPath(accountID), tokenSettings{name, duration.String()})
}

// RotateServiceToken gives a token a new secret. The previous one works until a time, and any before that stops working at once.
func (c *Client) RotateServiceToken(ctx context.Context, accountID, id string, previousUntil time.Time) (IssuedToken, error) {
	return c.issue(ctx, accountID, "rotate a service token", serviceTokenPath(accountID, id)+"/rotate", struct {
		PreviousUntil time.Time `json:"previous_client_secret_expires_at"`
	}{previousUntil.UTC()})
}

func (c *Client) issue(ctx context.Context, accountID, doing, path string, body any) (IssuedToken, error) {
	defer c.api.serviceTokens.Forget(c.key(accountID))
	issued, err := call[IssuedToken](ctx, c, http.MethodPost, path, body)
	if err == nil && issued.ClientSecret == "" {
		err = errNoResult
	}
	return issued, providerapi.Failure(doing, err)
}

// ExtendServiceToken makes a token valid for a duration from now, and returns when it then expires.
func (c *Client) ExtendServiceToken(ctx context.Context, accountID string, token ServiceToken, duration time.Duration) (time.Time, error) {
	defer c.api.serviceTokens.Forget(c.key(accountID))
	extended, err := call[ServiceToken](ctx, c, http.MethodPut, serviceTokenPath(accountID, token.ID), tokenSettings{token.Name, duration.String()})
	return extended.ExpiresAt, providerapi.Failure("extend a service token", err)
}

// RefreshServiceToken adds a year to a token's validity, and returns when it then expires.
func (c *Client) RefreshServiceToken(ctx context.Context, accountID, id string) (time.Time, error) {
	defer c.api.serviceTokens.Forget(c.key(accountID))
	refreshed, err := call[ServiceToken](ctx, c, http.MethodPost, serviceTokenPath(accountID, id)+"/refresh", nil)
	return refreshed.ExpiresAt, providerapi.Failure("refresh a service token", err)
}

// DeleteServiceToken succeeds if the token has gone already.
func (c *Client) DeleteServiceToken(ctx context.Context, accountID, id string) error {
	defer c.api.serviceTokens.Forget(c.key(accountID))
	switch _, err := call[ServiceToken](ctx, c, http.MethodDelete, serviceTokenPath(accountID, id), nil); {
	case providerapi.HasStatus(err, http.StatusNotFound):
		return nil
	case providerapi.HasCode(err, codeServiceTokenInUse):
		return failure.Waiting("InUse", "the token is deleted once no Access policy at Cloudflare names it")
	default:
		return providerapi.Failure("delete a service token", err)
	}
}
