package trafficpolicy

import (
	"regexp"
	"slices"
	"strings"
)

const forwardInternal = "forward-internal"

var vaultMacro = regexp.MustCompile(`\bsecrets[\s)]*\.\s*get\b`)

// References are what a policy uses of its account, besides its own endpoint.
type References struct {
	// Forwards are the URLs of internal endpoints, as written, sorted.
	Forwards []string
	// IPPolicies are IDs.
	IPPolicies []string
	// Computed says that a URL or an ID is known only when the policy runs.
	Computed bool
	// Vault says that the policy reads the account's secrets.
	Vault bool
	// PolicySession says that an action has the auth_id of an AccessPolicy, or one that is known only when the policy runs.
	PolicySession bool
}

// IsZero reports whether the policy uses nothing.
func (r References) IsZero() bool {
	return len(r.Forwards) == 0 && len(r.IPPolicies) == 0 && !r.Computed && !r.Vault && !r.PolicySession
}

// References returns what the policy uses. It looks at every depth and ignores the case of keys, since how leniently ngrok reads a policy is not documented.
func (p Policy) References() (r References) {
	for _, rules := range p {
		for _, rule := range rules {
			r.walk(rule)
		}
	}
	slices.Sort(r.Forwards)
	slices.Sort(r.IPPolicies)
	r.Forwards, r.IPPolicies = slices.Compact(r.Forwards), slices.Compact(r.IPPolicies)
	return r
}

func (r *References) walk(value any) {
	switch value := value.(type) {
	case string:
		r.Vault = r.Vault || vaultMacro.MatchString(value)
	case []any:
		for _, item := range value {
			r.walk(item)
		}
	case object:
		r.inspect(value)
		for _, field := range value {
			r.walk(field)
		}
	}
}

func (r *References) inspect(action object) {
	for _, id := range texts(action, "ip_policies") {
		r.add(&r.IPPolicies, id)
	}
	for _, config := range fields(action, "config") {
		config, _ := config.(object)
		r.PolicySession = r.PolicySession || slices.ContainsFunc(texts(config, "auth_id"), mayBePolicysAuthID)
		for _, url := range texts(config, "url") {
			// Only the part that picks the endpoint matters, and not the path of a request.
			origin := originPattern.FindString(url)
			if isOfType(action, forwardInternal) || isOfType(action, "http-request") && (strings.Contains(strings.ToLower(origin), ".internal") || strings.Contains(origin, "${")) {
				r.add(&r.Forwards, origin)
			}
		}
	}
}

func mayBePolicysAuthID(id string) bool {
	return strings.HasPrefix(strings.ToLower(id), AuthIDPrefix) || strings.Contains(id, "${")
}

func isOfType(action object, kind string) bool {
	return slices.ContainsFunc(texts(action, "type"), func(text string) bool { return strings.EqualFold(text, kind) })
}

func (r *References) add(to *[]string, text string) {
	if strings.Contains(text, "${") {
		r.Computed = true
	} else {
		*to = append(*to, text)
	}
}

var originPattern = regexp.MustCompile(`^([^:/?#]*://)?[^/?#]*`)

func fields(in object, key string) (values []any) {
	for name, value := range in {
		if strings.EqualFold(name, key) {
			values = append(values, value)
		}
	}
	return values
}

// texts returns a field's text, or that of its items.
func texts(in object, key string) (found []string) {
	for _, text := range itemsOf[string](in, key) {
		found = append(found, strings.TrimSpace(text))
	}
	return found
}

func objects(in object, key string) []object { return itemsOf[object](in, key) }

// itemsOf returns a field's value, or its items if it is a list, as far as they have a type.
func itemsOf[T any](in object, key string) (found []T) {
	for _, value := range fields(in, key) {
		items, isList := value.([]any)
		if !isList {
			items = []any{value}
		}
		for _, item := range items {
			if typed, ok := item.(T); ok {
				found = append(found, typed)
			}
		}
	}
	return found
}
