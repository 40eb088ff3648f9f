package ngroksim

import (
	"sync"
	"time"

	"github.com/warren-operator/warren/e2e/internal/sim"
)

const requestsPerMinute = 120

// Account is one ngrok account. Its methods act as a person in the dashboard
// would: they obey the API's rules, but are neither logged nor rate limited.
type Account struct {
	// APIKey authenticates calls.
	APIKey string
	// Authtoken is for agents, and has no ACL. The API refuses it, and does not list it.
	Authtoken string

	server *Server
	window sim.Window
	plan   Plan

	addresses   table[Address]
	domains     table[Domain]
	endpoints   table[Endpoint]
	ipPolicies  table[IPPolicy]
	ipRules     table[IPRule]
	credentials table[Credential]

	revoked  []string
	sessions []*session
	binds    []Bind
	// throttledBinds is how many more binds meet the rate limit.
	throttledBinds int
	// identities has each identity by the value of its session cookie.
	identities sync.Map
}

// AddAccount opens an account on the PayAsYouGo plan.
func (s *Server) AddAccount() *Account {
	s.mu.Lock()
	defer s.mu.Unlock()
	account := &Account{
		APIKey:    newSecret(),
		Authtoken: newSecret(),
		server:    s,
		window:    sim.Window{Limit: requestsPerMinute, Length: time.Minute},
		plan:      PayAsYouGo(),
	}
	s.accounts = append(s.accounts, account)
	return account
}

func newSecret() string {
	return randomText(idLength) + "_" + randomText(21)
}

// SetPlan changes what the account may have from now on.
func (a *Account) SetPlan(plan Plan) {
	a.server.mu.Lock()
	defer a.server.mu.Unlock()
	a.plan = plan
}

// SetAddressQuota changes how many addresses the account may hold. Zero is the free plan.
func (a *Account) SetAddressQuota(addresses int) {
	a.server.mu.Lock()
	defer a.server.mu.Unlock()
	a.plan.Addresses = addresses
}

// holder returns the account that has something, or nil.
func (s *Server) holder(has func(*Account) bool) *Account {
	for _, account := range s.accounts {
		if has(account) {
			return account
		}
	}
	return nil
}
