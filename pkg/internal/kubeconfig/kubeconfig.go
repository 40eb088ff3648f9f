// Package kubeconfig turns an untrusted kubeconfig into a client configuration, without running a program or reading a file
// that the kubeconfig names. The hub calls it for each cluster's Secret, and the CLI to check one.
//
// Retrying never helps. Show an error to the user: it names the cause and the remedy, and never quotes a credential.
package kubeconfig

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// Parse returns the client configuration of the kubeconfig's chosen context.
func Parse(data []byte, policy Policy) (*rest.Config, error) {
	file, err := load(data)
	if err != nil {
		return nil, err
	}
	cluster, user, err := selectContext(file)
	if err != nil {
		return nil, err
	}
	// toRESTConfig opens every file that the kubeconfig names, so the policy must be checked first.
	if err := policy.check(cluster, user); err != nil {
		return nil, err
	}
	if user.Exec == nil {
		return toRESTConfig(cluster, user)
	}
	request, err := policy.checkExec(cluster, user.Exec)
	if err != nil {
		return nil, err
	}
	if request != nil {
		user.Exec = nil
	}
	config, err := toRESTConfig(cluster, user)
	// As in client-go, a credential that is written out takes precedence over a plugin.
	if err == nil && request != nil && config.BearerToken == "" && config.Username == "" && len(config.CertData) == 0 {
		config.Wrap(policy.Cloud(request))
	}
	return config, err
}

var yamlLine = regexp.MustCompile(`^yaml: (line \d+):`)

// decode returns a kubeconfig's text in UTF-8.
func decode(data []byte) ([]byte, error) {
	// Windows editors add a byte-order mark, and PowerShell's ">" writes UTF-16.
	text, _, err := transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), data)
	if err != nil {
		return nil, errors.New("the kubeconfig is not text; save it as UTF-8")
	}
	return text, nil
}

func load(data []byte) (*clientcmdapi.Config, error) {
	text, err := decode(data)
	if err != nil {
		return nil, err
	}
	if len(bytes.TrimSpace(text)) == 0 {
		return nil, errors.New("the kubeconfig is empty; store the output of `kubectl config view --minify --flatten` there")
	}
	file, err := clientcmd.Load(text)
	if err == nil {
		return file, nil
	}
	// The parser's own message may quote the content, so only its position is passed on.
	if isBase64(text) {
		return nil, errors.New("the kubeconfig is still encoded in base64; decode it, or move it from stringData to data")
	}
	if errors.As(err, new(base64.CorruptInputError)) {
		return nil, errors.New("a field ending in -data is not valid base64; export the kubeconfig again with `kubectl config view --minify --flatten`")
	}
	where := ""
	if match := yamlLine.FindStringSubmatch(err.Error()); match != nil {
		where = " (see " + match[1] + ")"
	}
	return nil, fmt.Errorf("the content is not a kubeconfig in YAML or JSON%s; check it with `kubectl config view --kubeconfig FILE`", where)
}

func isBase64(text []byte) bool {
	decoded, err := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(string(text)), ""))
	return err == nil && bytes.Contains(decoded, []byte("clusters"))
}

// selectContext returns the cluster and user of the current context, or of the only context.
func selectContext(file *clientcmdapi.Config) (*clientcmdapi.Cluster, *clientcmdapi.AuthInfo, error) {
	name, names := file.CurrentContext, slices.Sorted(maps.Keys(file.Contexts))
	switch {
	case len(names) == 0:
		return nil, nil, errors.New("the kubeconfig has no context; add one that names a cluster and a user")
	case name == "" && len(names) > 1:
		return nil, nil, fmt.Errorf("the kubeconfig has several contexts %q and none is chosen; set current-context", names)
	case name == "":
		name = names[0]
	}
	context, ok := file.Contexts[name]
	if !ok {
		return nil, nil, fmt.Errorf("current-context is %q, which is not among the contexts %q; set it to one of them", name, names)
	}
	cluster, ok := file.Clusters[context.Cluster]
	if !ok {
		return nil, nil, fmt.Errorf("context %q names cluster %q, which is missing; add it under clusters", name, context.Cluster)
	}
	if context.AuthInfo == "" {
		return cluster, clientcmdapi.NewAuthInfo(), nil
	}
	user, ok := file.AuthInfos[context.AuthInfo]
	if !ok {
		return nil, nil, fmt.Errorf("context %q names user %q, which is missing; add it under users", name, context.AuthInfo)
	}
	return cluster, user, nil
}

func toRESTConfig(cluster *clientcmdapi.Cluster, user *clientcmdapi.AuthInfo) (*rest.Config, error) {
	cluster.Server = strings.TrimRight(strings.TrimSpace(cluster.Server), "/")
	server, err := url.Parse(cluster.Server)
	if err != nil || server.Host == "" || server.User != nil || (server.Scheme != "https" && server.Scheme != "http") {
		return nil, errors.New("the server is not a plain URL; write it as https://HOST:PORT, with a path if it has one")
	}
	user.Token = strings.TrimSpace(user.Token)
	if user.Token == "REDACTED" {
		return nil, errors.New("the token is the word REDACTED; export the kubeconfig with `kubectl config view --minify --flatten`")
	}
	if user.Exec != nil {
		user.Exec.InteractiveMode = clientcmdapi.NeverExecInteractiveMode
	}

	const chosen = "chosen"
	config, err := clientcmd.NewNonInteractiveClientConfig(clientcmdapi.Config{
		Clusters:  map[string]*clientcmdapi.Cluster{chosen: cluster},
		AuthInfos: map[string]*clientcmdapi.AuthInfo{chosen: user},
		Contexts:  map[string]*clientcmdapi.Context{chosen: {Cluster: chosen, AuthInfo: chosen}},
	}, chosen, &clientcmd.ConfigOverrides{}, nil).ClientConfig()
	if err != nil {
		return nil, fmt.Errorf("%w; correct the kubeconfig", err)
	}
	if _, err := rest.TLSConfigFor(config); err != nil {
		return nil, fmt.Errorf("the kubeconfig's certificates are unusable (%w); export it again with `kubectl config view --minify --flatten`", err)
	}
	return config, nil
}
