package kubeconfig

import (
	"fmt"
	"net"
	"path"
	"slices"
	"strings"

	"golang.org/x/net/publicsuffix"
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
		if !r.allowsVariable(variable) {
			return false
		}
	}
	return matches(r.host, host) && r.command == plugin.Command && slices.EqualFunc(r.args, plugin.Args, matches)
}

func (r ExecRule) allowsVariable(variable clientcmdapi.ExecEnvVar) bool {
	return slices.ContainsFunc(r.env, func(pattern string) bool {
		name, value, _ := strings.Cut(pattern, "=")
		return name == variable.Name && matches(value, variable.Value)
	})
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

// requiresMore reports whether the rule has a variable that the stanza leaves out, and for which an empty value would not do.
func (r ExecRule) requiresMore(plugin *clientcmdapi.ExecConfig) bool {
	return slices.ContainsFunc(r.env, func(pattern string) bool {
		name, _, _ := strings.Cut(pattern, "=")
		isSet := slices.ContainsFunc(plugin.Env, func(variable clientcmdapi.ExecEnvVar) bool { return variable.Name == name })
		return !isSet && !r.allowsVariable(clientcmdapi.ExecEnvVar{Name: name})
	})
}

// isExact reports whether the rule has no *.
func (r ExecRule) isExact() bool {
	return !strings.Contains(r.host+strings.Join(r.env, "")+strings.Join(r.args, ""), "*")
}

// sharedDomains are those in which any customer of a cloud, or anybody at all, can get a host. The public suffix list lacks
// them, or has only parts of them.
var sharedDomains = []string{
	"amazonaws.com", "amazonaws.com.cn", "api.aws",
	"azmk8s.io", "azk8s.cn", "azure.com", "azure.us",
	"gke.goog", "googleapis.com", "googleusercontent.com",
	"nip.io", "sslip.io",
}

// couldBeAStrangers reports whether anybody could have got this host, which the rule matches. A host is the administrator's
// only if the rule writes it out, or writes out the whole of a registered domain that it lies in.
func (r ExecRule) couldBeAStrangers(host string) bool {
	star := strings.LastIndex(r.host, "*")
	if star < 0 {
		return false
	}
	host, writtenOut := strings.TrimSuffix(host, "."), strings.TrimSuffix(r.host[star+1:], ".")
	if net.ParseIP(host) != nil || slices.ContainsFunc(sharedDomains, func(domain string) bool { return strings.HasSuffix(host, "."+domain) }) {
		return true
	}
	registered, err := publicsuffix.EffectiveTLDPlusOne(host)
	return err != nil || !strings.HasSuffix(writtenOut, "."+registered)
}
