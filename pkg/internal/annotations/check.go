// Package annotations finds the annotations that Warren does not serve: its own
// when they are misspelt or on the wrong kind, and those of the operators that it replaces.
//
// The reconcile skeleton runs Check on every object and reports the result. Code
// that decides what to publish for an object asks the same Findings:
//
//	found := annotations.Check("TunnelBinding", binding.Annotations)
//	switch {
//	case found.Unprotected(): // Stop serving, but keep names and addresses.
//	case found.Err() != nil: // Keep what is served, and publish nothing new.
//	}
//
// A new annotation must be added to keys.go or ingress_keys.go, or objects that have it are refused.
package annotations

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
)

// Check returns the annotations that are not served on an object of a kind, the most severe first.
func Check(kind string, annotations map[string]string) Findings {
	var found Findings
	for key, value := range annotations {
		if finding, unserved := checkOne(kind, key, value); unserved {
			found = append(found, finding)
		}
	}
	return found.sorted()
}

// CheckUnselected is Check for an object that does not ask for Warren, such as a Service
// with no class. Nothing is published for it, so the findings only explain why.
func CheckUnselected(kind string, annotations map[string]string) Findings {
	found := slices.DeleteFunc(Check(kind, annotations), func(f Finding) bool {
		// ngrok-operator reads its annotations on backends too, and may still be running.
		return domainOf(cmp.Or(f.Meant, f.Key)) == ngrokDomain
	})
	// A backend's Service is a likely place to ask for sign-in, and nothing enforces it there.
	const key = v1alpha1.AccessPolicyAnnotation
	if _, asks := annotations[key]; asks && slices.Contains(keys[key].kinds, kind) {
		found = append(found, Finding{Key: key, Message: fmt.Sprintf("annotation %s has no effect here; %s", key, keys[key].remedy)})
	}
	for i := range found {
		found[i].Severity = Ignored
	}
	return found
}

// Concern reports whether Warren reads, writes or would report any of the annotations, on some kind.
func Concern(annotations map[string]string) bool {
	for key := range annotations {
		_, known := keys[canonical(key)]
		if known || slices.Contains([]string{warrenDomain, ngrokDomain, cloudflareDomain}, domainOf(key)) || misspelling(key) != "" {
			return true
		}
	}
	return false
}

func check(kind, key, value string) (_ Finding, unserved bool) {
	if entry, known := keys[canonical(key)]; known && !entry.isLeftToNgrokOperator(kind) {
		return checkKnown(kind, key, value, entry)
	}
	if meant := misspelling(key); meant != "" {
		entry := keys[meant]
		finding := Finding{Severity: Unknown, Meant: meant, Message: fmt.Sprintf("annotation %s is not known; did you mean %s?", key, meant)}
		if entry.protects {
			finding.Severity = Unprotected
		}
		return finding, !entry.isLeftToNgrokOperator(kind) || domainOf(key) == warrenDomain
	}
	switch domain := domainOf(key); {
	case domain == warrenDomain, domain == ngrokDomain && !isRoutedByOthers(kind):
		return Finding{Severity: Unknown, Message: fmt.Sprintf("annotation %s is not known; the nearest is %s", key, nearest(key))}, true
	case domain == cloudflareDomain:
		return Finding{Severity: Ignored, Message: fmt.Sprintf("annotation %s has no effect; say the same in a TunnelBinding", key)}, true
	}
	return Finding{}, false
}

func checkKnown(kind, key, value string, entry entry) (_ Finding, unserved bool) {
	servedOnAnyIngress := slices.Contains(ownIngresses, kind) && slices.Contains(entry.kinds, "Ingress")
	if entry.generated || servedOnAnyIngress || slices.Contains(entry.kinds, kind) {
		return Finding{}, false
	}
	remedy := entry.remedy
	if remedy == "" {
		remedy = "it is read only on " + strings.Join(entry.kinds, ", ")
	}
	if entry.protects && (entry.harmless == "" || strings.TrimSpace(value) != entry.harmless) {
		return Finding{Severity: Unprotected, Message: fmt.Sprintf("annotation %s asks for protection that is not enforced here; %s", key, remedy)}, true
	}
	return Finding{Severity: Ignored, Message: fmt.Sprintf("annotation %s has no effect here; %s", key, remedy)}, true
}

// Ngrok looks up one of ngrok-operator's annotations under both of its prefixes, of which ngrok.com/ wins. It returns the
// full key and the value, or empty strings.
func Ngrok(annotations map[string]string, name string) (key, value string) {
	for _, prefix := range NgrokPrefixes {
		if value, ok := annotations[prefix+name]; ok {
			return prefix + name, strings.TrimSpace(value)
		}
	}
	return "", ""
}
