package annotations

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

var sortedIngressKeys = slices.Sorted(maps.Keys(ingressKeys))

// checkOwnIngress also reports the annotations of other Ingress controllers, since none of those will serve this Ingress.
func checkOwnIngress(kind, key, value string) (_ Finding, unserved bool) {
	if entry, known := ingressKeys[key]; known {
		if strings.HasSuffix(key, "-snippet") && strings.TrimSpace(value) == "" {
			return Finding{}, false
		}
		return checkKnown(kind, key, strings.ToLower(value), entry)
	}
	if finding, unserved := check(kind, key, value); unserved || !isForIngressController(key) {
		return finding, unserved
	}
	name, meant := nameOf(key), nearIngressKey(key)
	finding := Finding{Severity: Ignored, Meant: meant, Message: fmt.Sprintf("annotation %s has no effect here; %s", key, seeManual)}
	soundsProtective := slices.ContainsFunc(protectionWords, func(word string) bool { return strings.Contains(name, word) })
	isInternal := name == "scheme" && value == "internal" // AWS's load balancers are then not on the internet.
	if ingressKeys[meant].protects || soundsProtective || isInternal {
		finding.Severity, finding.Message = Unprotected, fmt.Sprintf("annotation %s asks for protection that is not enforced here; %s", key, seeManual)
	}
	if meant != "" {
		finding.Message = fmt.Sprintf("annotation %s is not known; did you mean %s?", key, meant)
	}
	return finding, true
}

func isForIngressController(key string) bool {
	domain := domainOf(key)
	switch domain {
	case "":
		return ingressKeys[NginxPrefix+nameOf(key)].protects || strings.Contains(key, "nginx")
	case "kubernetes.io":
		return strings.HasPrefix(nameOf(key), "ingress.") && key != "kubernetes.io/ingress.class"
	}
	return slices.ContainsFunc(controllerWords, func(word string) bool { return strings.Contains(domain, word) }) ||
		levenshtein.ComputeDistance(domain, domainOf(NginxPrefix)) <= maxDomainEdits
}

// nearIngressKey returns the known key whose name is nearest, if it is near enough to have been meant.
func nearIngressKey(key string) (best string) {
	prefix, name, least := NginxPrefix, strings.ReplaceAll(nameOf(key), "_", "-"), maxNameEdits+1
	if strings.Contains(domainOf(key), "strrl") {
		prefix = STRRLPrefix
	}
	for _, known := range sortedIngressKeys {
		if knownName, ok := strings.CutPrefix(known, prefix); ok {
			if edits := levenshtein.ComputeDistance(name, knownName); edits < least {
				best, least = known, edits
			}
		}
	}
	return best
}
