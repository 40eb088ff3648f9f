package annotations

import (
	"cmp"
	"slices"
)

// Checker is Check for many objects of one kind. Looking for a misspelling is slow and most
// objects have the same keys, so it remembers what it found. It is not safe for concurrent use.
type Checker struct {
	Kind string

	// unremarkable has the keys that are not reported, whatever their value.
	unremarkable map[string]bool
	reported     map[[2]string]Finding
}

// Check returns the annotations that are not served on one object, the most severe first.
func (c *Checker) Check(annotations map[string]string) Findings {
	if c.unremarkable == nil {
		c.unremarkable, c.reported = map[string]bool{}, map[[2]string]Finding{}
	}
	var found Findings
	for key, value := range annotations {
		if c.unremarkable[key] {
			continue
		}
		finding, unserved := c.reported[[2]string{key, value}]
		if !unserved {
			finding, unserved = checkOne(c.Kind, key, value)
		}
		if unserved {
			c.reported[[2]string{key, value}], found = finding, append(found, finding)
		} else if _, readsValue := ingressKeys[key]; !readsValue {
			c.unremarkable[key] = true
		}
	}
	return found.sorted()
}

func checkOne(kind, key, value string) (finding Finding, unserved bool) {
	if slices.Contains(ownIngresses, kind) {
		finding, unserved = checkOwnIngress(kind, key, value)
	} else {
		finding, unserved = check(kind, key, value)
	}
	if unserved {
		finding.Key, finding.Severity = key, min(finding.Severity, maxSeverity(kind))
	}
	return finding, unserved
}

func (f Findings) sorted() Findings {
	slices.SortFunc(f, func(a, b Finding) int { return cmp.Or(cmp.Compare(b.Severity, a.Severity), cmp.Compare(a.Key, b.Key)) })
	return f
}
