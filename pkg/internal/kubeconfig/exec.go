package kubeconfig

import (
	"fmt"
	"path"
	"slices"
	"strings"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// ExecRule allows one exec plugin, with its arguments and environment, for some
// servers. The servers matter because a plugin signs in as the hub, and its
// token goes to whichever server the kubeconfig names.
type ExecRule struct {
	host    string
	env     []string
	command string
	args    []string
}

// ParseExecRule reads "https://HOST [NAME=VALUE ...] COMMAND [ARGUMENT ...]". A *
// in the host, a value or an argument stands for any text within that one word.
func ParseExecRule(text string) (ExecRule, error) {
	malformed := fmt.Errorf("%q is not of the form 'https://HOST [NAME=VALUE ...] COMMAND [ARGUMENT ...]'", text)
	words := strings.Fields(text)
	if len(words) == 0 {
		return ExecRule{}, malformed
	}
	host, ok := strings.CutPrefix(strings.TrimSuffix(strings.ToLower(words[0]), "/"), "https://")
	words = words[1:]
	command := slices.IndexFunc(words, func(word string) bool { return !strings.Contains(word, "=") })
	if !ok || host == "" || strings.ContainsAny(host, "/:") || command < 0 || strings.Contains(words[command], "*") {
		return ExecRule{}, malformed
	}
	return ExecRule{host: host, env: words[:command], command: words[command], args: words[command+1:]}, nil
}

func (r ExecRule) allows(host string, plugin *clientcmdapi.ExecConfig) bool {
	for _, variable := range plugin.Env {
		if !slices.ContainsFunc(r.env, func(pattern string) bool {
			name, value, _ := strings.Cut(pattern, "=")
			return name == variable.Name && matches(value, variable.Value)
		}) {
			return false
		}
	}
	return matches(r.host, host) && r.command == plugin.Command && slices.EqualFunc(r.args, plugin.Args, matches)
}

// matches reports whether a word fits a pattern. A * never stands for an option, which could change what the plugin does.
func matches(pattern, word string) bool {
	if strings.HasPrefix(word, "-") && !strings.HasPrefix(pattern, "-") {
		return false
	}
	// Only * may be special, so the slash and path.Match's other special characters are hidden from it.
	literal := strings.NewReplacer("/", "\x00", `\`, `\\`, "?", `\?`, "[", `\[`)
	ok, _ := path.Match(literal.Replace(pattern), strings.ReplaceAll(word, "/", "\x00"))
	return ok && !strings.Contains(word, "\x00")
}

// coversStrangers reports whether anybody could get a host that the rule matches: by registering a domain, or by making a
// cluster in a domain that a cloud shares among its customers.
func (r ExecRule) coversStrangers() bool {
	star := strings.LastIndex(r.host, "*")
	if star < 0 {
		return false
	}
	fixed := strings.TrimSuffix(r.host[star+1:], ".")
	return strings.Count(fixed, ".") < 2 || strings.HasSuffix(fixed, ".azmk8s.io") || strings.HasSuffix(fixed, ".gke.goog")
}
