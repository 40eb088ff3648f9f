package ngroksim

import (
	"slices"
	"time"

	"github.com/warren-operator/warren/e2e/internal/sim"
)

const (
	requestsPerMinute   = 120
	payAsYouGoAddresses = 100
)

// Account is one ngrok account. Its methods act as a person in the dashboard
// would: they obey the API's rules, but are neither logged nor rate limited.
type Account struct {
	// APIKey authenticates calls.
	APIKey string
	// Authtoken is for agents. The API refuses it.
	Authtoken string

	server    *Server
	window    sim.Window
	quota     int
	addresses []Address // oldest first
}

// AddAccount opens an account on the pay-as-you-go plan, which allows 100 addresses.
func (s *Server) AddAccount() *Account {
	s.mu.Lock()
	defer s.mu.Unlock()
	account := &Account{
		APIKey:    newCredential(),
		Authtoken: newCredential(),
		server:    s,
		window:    sim.Window{Limit: requestsPerMinute, Length: time.Minute},
		quota:     payAsYouGoAddresses,
	}
	s.accounts = append(s.accounts, account)
	return account
}

func newCredential() string {
	return randomText(idLength) + "_" + randomText(21)
}

// SetAddressQuota changes how many addresses the account may hold. Zero is the free plan.
func (a *Account) SetAddressQuota(addresses int) {
	a.server.mu.Lock()
	defer a.server.mu.Unlock()
	a.quota = addresses
}

// Addresses returns the reserved addresses, oldest first.
func (a *Account) Addresses() []Address {
	a.server.mu.Lock()
	defer a.server.mu.Unlock()
	return slices.Clone(a.addresses)
}

// Reserve reserves an address in the default region.
func (a *Account) Reserve(description, metadata string) (Address, error) {
	a.server.mu.Lock()
	defer a.server.mu.Unlock()
	return a.reserve(reservation{Description: description, Metadata: metadata})
}

// Release gives up the address with this ID, for good.
func (a *Account) Release(id string) error {
	a.server.mu.Lock()
	defer a.server.mu.Unlock()
	return a.release(id)
}
