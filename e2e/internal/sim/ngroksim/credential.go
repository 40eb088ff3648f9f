package ngroksim

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
)

const defaultOwner = "usr_000000000000000000000000001"

// Credential is an authtoken that was made through the API.
type Credential struct {
	Record
	// ACL limits what the token may bind. With no rules it may bind anything.
	ACL     []string `json:"acl"`
	OwnerID string   `json:"owner_id"`
	// Token is in the reply to its creation, and in no other.
	Token *string `json:"token"`

	secret string
}

type credentialPatch struct {
	notes
	ACL *[]string `json:"acl"`
}

type newCredential struct {
	credentialPatch
	OwnerID string `json:"owner_id"`
}

var credentialKind = &kind{
	path: "credentials", idPrefix: "cr_", filterable: []string{"owner_id", "acl"}, descriptionTooLong: 604, metadataTooLong: 605,
}

var credentialAPI = collection[Credential, newCredential, credentialPatch]{
	kind:   credentialKind,
	of:     func(a *Account) table[Credential] { return a.credentials },
	create: (*Account).mint,
	update: (*Account).patchCredential,
	remove: (*Account).revoke,
}

var aclPattern = regexp.MustCompile(`^(\*|bind:\*|bind:(\*\.)?[a-z0-9_-]+(\.[a-z0-9_-]+)*(:\d+)?)$`)

// Credentials returns the authtokens that were minted, oldest first, each with its Token.
func (a *Account) Credentials() []Credential {
	credentials := snapshot(a, &a.credentials)
	for i := range credentials {
		credentials[i].Token = new(credentials[i].secret)
	}
	return credentials
}

// Mint makes an authtoken.
func (a *Account) Mint(acl ...string) (Credential, error) {
	a.server.mu.Lock()
	defer a.server.mu.Unlock()
	return a.mint(newCredential{credentialPatch: credentialPatch{ACL: &acl}})
}

// SetACL replaces a token's rules. What it has bound stays until it reconnects.
func (a *Account) SetACL(id string, acl ...string) error {
	a.server.mu.Lock()
	defer a.server.mu.Unlock()
	credential, err := a.credentials.get(credentialKind, id)
	if err != nil {
		return err
	}
	patched, err := a.patchCredential(*credential, credentialPatch{ACL: &acl})
	if err == nil {
		*credential = patched
	}
	return err
}

// Revoke deletes a token. What it has bound stays until it reconnects.
func (a *Account) Revoke(id string) error {
	a.server.mu.Lock()
	defer a.server.mu.Unlock()
	return a.revoke(id)
}

func (a *Account) mint(want newCredential) (Credential, error) {
	if len(a.credentials) >= a.plan.Credentials {
		return Credential{}, badRequest(codeCredentialQuota, "the account is limited to %d authtokens", a.plan.Credentials)
	}
	record, err := a.server.newRecord(credentialKind, notes{})
	if err != nil {
		return Credential{}, err
	}
	credential := Credential{Record: record, ACL: []string{}, OwnerID: cmp.Or(want.OwnerID, defaultOwner), secret: newSecret()}
	if credential, err = a.patchCredential(credential, want.credentialPatch); err != nil {
		return Credential{}, err
	}
	a.credentials = append(a.credentials, credential)
	credential.Token = new(credential.secret)
	return credential, nil
}

func (a *Account) patchCredential(credential Credential, patch credentialPatch) (_ Credential, err error) {
	for _, rule := range valueOr(patch.ACL, nil) {
		if !a.plan.ACLs {
			return credential, badRequest(codeACLsNotInPlan, "the account's plan has no ACLs")
		}
		if !aclPattern.MatchString(rule) {
			return credential, badRequest(codeBadACL, "%q is not an ACL rule", rule)
		}
	}
	credential.ACL = append([]string{}, valueOr(patch.ACL, credential.ACL)...)
	credential.Record, err = credentialKind.annotate(credential.Record, patch.notes)
	return credential, err
}

func (a *Account) revoke(id string) error {
	credential, err := a.credentials.get(credentialKind, id)
	if err != nil {
		return err
	}
	a.revoked = append(a.revoked, credential.secret)
	return a.credentials.remove(credentialKind, id)
}

// credentialOf returns nil unless the token is one of the account's.
func (a *Account) credentialOf(token string) *Credential {
	if token == a.Authtoken {
		return &Credential{OwnerID: defaultOwner}
	}
	return a.credentials.find(func(c Credential) bool { return c.secret == token })
}

// allows takes the narrowest reading of what is documented: * is one label, and
// a public TCP address is named with its port.
func (c *Credential) allows(at place) bool {
	return len(c.ACL) == 0 || slices.ContainsFunc(c.ACL, func(rule string) bool {
		pattern, port, hasPort := strings.Cut(strings.TrimPrefix(rule, "bind:"), ":")
		if pattern == "*" {
			return true
		}
		portMatches := port == at.port || !hasPort && !at.isAddress()
		return portMatches && (pattern == at.host || pattern == wildcardOver(at.host))
	})
}
