package kubeconfig

import (
	"errors"
	"fmt"
	"net/url"
	"os/exec"
	"path"
	"regexp"
	"slices"
	"strings"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/warren-operator/warren/pkg/internal/kubeconfig/cloudplugin"
)

// checkExec fails unless the rules allow an exec stanza for the cluster. It returns the token that the hub is to get in the
// plugin's place, or nil if the program itself is to be run, as one that the administrator has put into the image always is.
func (p Policy) checkExec(cluster *clientcmdapi.Cluster, plugin *clientcmdapi.ExecConfig) (cloudplugin.Request, error) {
	server, err := url.Parse(strings.TrimSpace(cluster.Server))
	if err != nil || server.Scheme != "https" {
		return nil, errors.New("an exec plugin's token is sent only over TLS; write the server as https://HOST:PORT")
	}
	if cluster.ProxyURL != "" || cluster.InsecureSkipTLSVerify {
		return nil, errors.New("with proxy-url or insecure-skip-tls-verify, an exec plugin's token could reach any server; remove that setting")
	}
	host := strings.ToLower(server.Hostname())
	// Pulumi's kubeconfigs set this variable. It has no effect, because client-go overwrites it.
	plugin.Env = slices.DeleteFunc(plugin.Env, func(variable clientcmdapi.ExecEnvVar) bool { return variable.Name == "KUBERNETES_EXEC_INFO" })
	request, unanswerable := cloudplugin.Parse(plugin, host)
	if !slices.ContainsFunc(p.Exec, func(rule ExecRule) bool { return rule.allows(host, plugin) }) {
		return nil, notAllowed(host, plugin, unanswerable)
	}
	if p.Cloud == nil || errors.Is(unanswerable, cloudplugin.ErrOtherProgram) || isInstalled(plugin.Command) {
		return nil, nil
	}
	if unanswerable != nil {
		return nil, fmt.Errorf("the hub cannot sign in as the exec plugin %q would, because %w; correct the kubeconfig, or add the program to the hub's image",
			path.Base(plugin.Command), unanswerable)
	}
	return p.checkRecipient(host, strings.ToLower(cluster.TLSServerName), plugin, request)
}

func isInstalled(command string) bool {
	_, err := exec.LookPath(command)
	return err == nil
}

// checkRecipient keeps an allowed stanza from leading one of the hub's tokens to a cluster that it is not meant for.
func (p Policy) checkRecipient(host, tlsName string, plugin *clientcmdapi.ExecConfig, request cloudplugin.Request) (cloudplugin.Request, error) {
	rules := p.rulesFor(host, plugin)
	if len(rules) == 0 {
		return nil, fmt.Errorf("the rule for this exec plugin has a variable that the kubeconfig leaves out, which could choose another identity; set that variable%s",
			orAllow(host, plugin, true))
	}
	// Where clusters share an address, the name in the TLS handshake chooses among them.
	if tlsName != "" && tlsName != host && !slices.ContainsFunc(p.rulesFor(tlsName, plugin), ExecRule.isExact) {
		return nil, fmt.Errorf("with tls-server-name, an exec plugin's token could reach another cluster; remove that setting%s", orAllow(tlsName, plugin, true))
	}
	if eks, ok := request.(cloudplugin.EKS); ok {
		// A * for the role or the profile is enough to ask for the token of another account's cluster that has the same name.
		if !slices.ContainsFunc(rules, ExecRule.isExact) {
			eks.VerifyHost = host
		}
		return eks, nil
	}
	if !slices.ContainsFunc(rules, func(rule ExecRule) bool { return !rule.couldBeAStrangers(host) }) {
		return nil, fmt.Errorf("a token from %s works in all of the hub's clusters there, and the rule that allows this exec plugin matches strangers' hosts too; %s%s",
			request.Cloud(), useInline, orAllow(host, plugin, true))
	}
	return request, nil
}

// rulesFor returns the rules under which the hub may answer a stanza. The stanza must have their variables: one that left out
// AZURE_CLIENT_ID or AWS_PROFILE would get a token of the hub's own identity, in place of the one that the rule names.
func (p Policy) rulesFor(host string, plugin *clientcmdapi.ExecConfig) []ExecRule {
	return slices.DeleteFunc(slices.Clone(p.Exec), func(rule ExecRule) bool { return !rule.allows(host, plugin) || rule.requiresMore(plugin) })
}

// notAllowed returns the error for a stanza that no rule allows. unanswerable is what cloudplugin.Parse said of it.
func notAllowed(host string, plugin *clientcmdapi.ExecConfig, unanswerable error) error {
	refused := fmt.Sprintf("no rule allows the exec plugin %q with these arguments for this server", path.Base(plugin.Command))
	switch {
	case unanswerable == nil:
		return fmt.Errorf("%s; %s%s", refused, useInline, orAllow(host, plugin, true))
	case errors.Is(unanswerable, cloudplugin.ErrOtherProgram):
		return fmt.Errorf("%s; %s%s", refused, useInline, orAllow(host, plugin, false))
	}
	return fmt.Errorf("%s, and the hub cannot sign in as it would, because %w; correct the kubeconfig%s", refused, unanswerable, orAllow(host, plugin, false))
}

var (
	// plainWord can stand in a rule, within a shell's single quotes, and means only itself.
	plainWord = regexp.MustCompile(`^[-\w+=,.@:/\\]+$`)
	// optionName is the part of an argument that cannot be a credential.
	optionName = regexp.MustCompile(`^(--[a-z][-_a-z]*(=|$)|-[a-zA-Z]$)`)
)

// orAllow returns the end of a refusal, with the rule that would allow the stanza, or "" if no rule can. Unless the stanza is
// one that the hub answers, a value may be a credential, and a * stands in for each.
func orAllow(host string, plugin *clientcmdapi.ExecConfig, answered bool) string {
	show := masked
	if answered {
		show = func(word string) string { return word }
	}
	// What a Secret chooses must not add a word or a * to a rule that an administrator will paste.
	words, chosen := []string{"https://" + host}, []string{host, plugin.Command}
	for _, variable := range plugin.Env {
		words, chosen = append(words, variable.Name+"="+show(variable.Value)), append(chosen, variable.Name)
	}
	words = append(words, plugin.Command)
	for _, argument := range plugin.Args {
		words = append(words, show(argument))
	}
	text := strings.Join(words, " ")
	rule, err := ParseExecRule(text)
	if err != nil || !rule.allows(host, plugin) || slices.ContainsFunc(chosen, func(word string) bool { return !plainWord.MatchString(word) }) {
		return ""
	}
	if answered {
		return ", or if you trust this server with the hub's cloud identity, start the hub with --allow-exec='" + text + "'"
	}
	return ", or add the program to the hub's image and, with the kubeconfig's value for each *, start the hub with --allow-exec='" + text + "'"
}

// masked returns a pattern for a word that shows no more of it than an option's name.
func masked(argument string) string {
	switch name := optionName.FindString(argument); {
	case name == "" && strings.HasPrefix(argument, "-"):
		return "-*"
	case name == "" || strings.HasSuffix(name, "="):
		return name + "*"
	default:
		return name
	}
}
