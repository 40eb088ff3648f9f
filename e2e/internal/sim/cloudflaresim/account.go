package cloudflaresim

import (
	"crypto/rand"
	"net/http"
)

// Account is one Cloudflare account. Its methods act as a person in the dashboard
// would: they obey the API's rules, but are neither logged nor rate limited.
type Account struct {
	ID   string
	Name string
	// Token is an API token with every permission.
	Token string
	// Email and GlobalKey together authenticate the account's owner.
	Email     string
	GlobalKey string

	server  *Server
	zones   []*Zone
	tunnels []*tunnel // oldest first, deleted ones included
	access  accessState
}

// AddAccount opens an account with no zones.
func (s *Server) AddAccount(name string) *Account {
	s.mu.Lock()
	defer s.mu.Unlock()
	id := newID()
	account := &Account{ID: id, Name: name, Token: rand.Text(), Email: id + "@example.com", GlobalKey: newID(), server: s}
	account.access = accessState{teamName: "team-" + id[:8], limits: DefaultAccessLimits}
	account.grant(credentialKey{token: account.Token}, allPermissions)
	account.grant(credentialKey{email: account.Email, globalKey: account.GlobalKey}, allPermissions)
	s.accounts = append(s.accounts, account)
	return account
}

type accountBody struct {
	ID   string `json:"id"`
	Name string `json:"name"`
}

func (a *Account) body() accountBody {
	return accountBody{ID: a.ID, Name: a.Name}
}

var accountListing = listing[accountBody]{
	defaultPageSize: 20,
	maxPageSize:     50,
	filters: map[string]filter[accountBody]{
		"name": func(a accountBody, name string) bool { return a.Name == name },
	},
}

func listAccounts(caller *credential, r *http.Request) (any, error) {
	var visible []accountBody
	if caller.may(AccountRead) {
		visible = append(visible, caller.account.body())
	}
	return accountListing.list(visible, r.URL.Query())
}

func getAccount(account *Account, _ *http.Request) (any, error) {
	return account.body(), nil
}
