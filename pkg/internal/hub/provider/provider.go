// Package provider defines what the hub needs from a provider such as Cloudflare or ngrok.
//
// A feature implements Provider. The controllers in hub/provideraccount and hub/revocation
// call it, and know no provider by name. What all providers do alike is not in the
// interface: hub/account chooses accounts, keeps credentials for clean-up and times
// grace periods, and hub/claim records the intent to create something.
package provider

import (
	"context"
	"time"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/hub/account"
	"github.com/warren-operator/warren/pkg/internal/hub/claim"
	"github.com/warren-operator/warren/pkg/internal/hub/providerapi"
)

// Provider is one provider's side of the hub's controllers.
type Provider interface {
	Verifier

	// Info returns the provider's name, credential keys and quota.
	Info() providerapi.Info

	// Withdraw compares a claim with its holder's grants. It starts or ends the grace period of each
	// name in the claim, and stops serving the names whose grace period is over. It returns when the
	// next grace period ends, or zero if none is running.
	//
	// It also stops serving a name without the AccessPolicy that the name has come under.
	//
	// It is called whenever the claim, the grants or a policy change, so it must call the provider only if a name lacks
	// its grant, is in a grace period or may be under a policy. It must need nothing from the holder's cluster.
	Withdraw(ctx context.Context, w Withdrawal) (next time.Time, err error)
}

// Verifier is the part of a Provider that `warren check` needs too.
type Verifier interface {
	// Verify tries a ProviderAccount's credential with reads alone, and returns the DNS zones that it
	// sees, if the provider has any. It may use listings made at or after since. A stalled error says
	// that the credential is at fault.
	Verify(ctx context.Context, spec v1alpha1.ProviderAccountSpec, credential string, since time.Time) (zones []string, err error)
}

// Withdrawal is one holder of one claim, which it took with a ProviderAccount.
type Withdrawal struct {
	Claim  *claim.Spec
	Holder claim.Holder
	// Grants are those that the account gives the holder's cluster now.
	Grants account.Grants
	// Suspended says that nothing may be written to the provider for the holder's cluster, and that no grace period may start.
	Suspended bool
	// Open reads the account's credential.
	Open func(context.Context) (account.Access, error)
}

// ByName has the providers of a hub's features, by the names that ProviderAccounts give them.
type ByName map[v1alpha1.Provider]Provider
