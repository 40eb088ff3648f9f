package routing

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"k8s.io/utils/ptr"

	cloudflareapi "github.com/warren-operator/warren/pkg/internal/cloudflare/api"
	"github.com/warren-operator/warren/pkg/internal/failure"
	"github.com/warren-operator/warren/pkg/internal/hostname"
	"github.com/warren-operator/warren/pkg/internal/names"
)

// A tunnel has one list of rules. This file says what identifies a rule in that list, where it goes, and how many fit.

// match identifies a rule by the requests that it takes. The zero value is the catch-all.
type match struct{ hostname, pathDigest string }

func matchOf(rule cloudflareapi.Rule) match {
	switch {
	case isCatchAll(rule):
		return match{}
	case rule.Path == "":
		return match{hostname: rule.Hostname}
	}
	return match{rule.Hostname, names.Digest(rule.Path)}
}

// ruleSet has rules by their match. It points at them because they are large, and they must not be changed through it.
type ruleSet map[match]*cloudflareapi.Rule

// get returns the rule for a match, or an empty one.
func (s ruleSet) get(m match) cloudflareapi.Rule { return ptr.Deref(s[m], cloudflareapi.Rule{}) }

// rankedRule is a rule with what decides its place in the list.
type rankedRule struct {
	*cloudflareapi.Rule

	// breadth is 0 for an exact name, 1 for a wildcard and 2 for any host. depth counts the dots in the name.
	breadth, depth, literalLength int
}

func rank(rule *cloudflareapi.Rule) rankedRule {
	ranked := rankedRule{rule, strings.Count(rule.Hostname, "*"), strings.Count(rule.Hostname, "."), literalLength(rule.Path)}
	if matchesAnyHost(*rule) {
		ranked.breadth = 2
	}
	return ranked
}

// specificFirst is a total order, since cloudflared takes the first rule that
// matches: exact names, then deeper wildcards, and within a name longer paths.
func specificFirst(a, b rankedRule) int {
	if a.Hostname != b.Hostname {
		return cmp.Or(cmp.Compare(a.breadth, b.breadth), cmp.Compare(b.depth, a.depth), strings.Compare(a.Hostname, b.Hostname))
	}
	return cmp.Or(cmp.Compare(b.literalLength, a.literalLength), cmp.Compare(len(b.Path), len(a.Path)), strings.Compare(a.Path, b.Path))
}

// literalLength counts a path's characters up to the first that has a meaning in
// a regular expression, so that ^/api/v2 comes before ^/api(/|$).
func literalLength(path string) (length int) {
	escaped := false
	for _, r := range strings.TrimPrefix(path, "^") {
		switch {
		case !escaped && r == '\\':
			escaped = true
			continue
		case !escaped && strings.ContainsRune(`.+*?()|[]{}^$`, r):
			return length
		}
		length, escaped = length+1, false
	}
	return length
}

func matchesAnyHost(rule cloudflareapi.Rule) bool { return rule.Hostname == "" || rule.Hostname == "*" }

func isCatchAll(rule cloudflareapi.Rule) bool { return matchesAnyHost(rule) && rule.Path == "" }

// interleave keeps the order of someone else's rules, and puts each of Warren's
// as early as it can go without shadowing a more specific one of theirs.
func interleave(own ruleSet, foreign []cloudflareapi.Rule) []cloudflareapi.Rule {
	ranked := make([]rankedRule, 0, len(own))
	for _, rule := range own {
		ranked = append(ranked, rank(rule))
	}
	slices.SortFunc(ranked, specificFirst)
	after := make([][]*cloudflareapi.Rule, len(foreign)+1)
	for _, rule := range ranked {
		position := 0
		for i := range foreign {
			if theirs := &foreign[i]; hostname.Covers(rule.Hostname, theirs.Hostname) && specificFirst(rank(theirs), rule) < 0 {
				position = i + 1
			}
		}
		after[position] = append(after[position], rule.Rule)
	}
	all := make([]cloudflareapi.Rule, 0, len(own)+len(foreign)+1) // The catch-all is yet to come.
	for position, rules := range after {
		for _, rule := range rules {
			all = append(all, *rule)
		}
		if position < len(foreign) {
			all = append(all, foreign[position])
		}
	}
	return all
}

// maxRules is the most rules that a tunnel may have, besides its catch-all.
const maxRules = 1000

// capacity is how much more a tunnel's configuration can take.
type capacity struct{ rules, bytes int }

// capacityLeft returns the capacity that some rules and the tunnel's own settings leave.
func (r *rulePlanner) capacityLeft(rules []cloudflareapi.Rule) capacity {
	room := capacity{maxRules, cloudflareapi.MaxConfigBytes}
	if r.in.config != nil {
		settings, _ := json.Marshal(r.configWith(nil)) //nolint:errchkjson // It holds only what was JSON before.
		room.bytes -= len(settings)
	}
	for _, rule := range rules {
		room.subtract(rule)
	}
	return room
}

// subtract uses the capacity that a rule takes, whether or not that much is left.
func (c *capacity) subtract(rule cloudflareapi.Rule) {
	if c.bytes -= rule.Size(); !isCatchAll(rule) {
		c.rules--
	}
}

// reserve uses some of the capacity, if that much is left. A change that needs none always fits.
func (c *capacity) reserve(rules, bytes int) error {
	switch {
	case rules > 0 && rules > c.rules:
		return failure.Stalled("TooManyRules", "a tunnel may have at most %d rules; use another tunnel, or a wildcard", maxRules)
	case bytes > 0 && bytes > c.bytes:
		return failure.Stalled("TooManyRules", "a tunnel's rules may have at most %d bytes; use another tunnel, or fewer and shorter settings", cloudflareapi.MaxConfigBytes)
	}
	c.rules, c.bytes = c.rules-rules, c.bytes-bytes
	return nil
}
