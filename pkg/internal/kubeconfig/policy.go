package kubeconfig

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/transport"

	"github.com/warren-operator/warren/pkg/internal/kubeconfig/cloudplugin"
)

// Policy lists what the hub's administrator allows beyond inline credentials.
// The zero value allows nothing more.
type Policy struct {
	Allow []Setting
	Exec  []ExecRule
	// Cloud, if set, stands in for a cloud's exec plugin that is allowed and not installed. It returns what adds the token to requests.
	Cloud func(cloudplugin.Request) transport.WrapperFunc
}

// Setting is a risky part of a kubeconfig, which is refused unless the administrator allows it.
type Setting string

// The settings.
const (
	InsecureTLS   Setting = "insecure-tls"
	Impersonation Setting = "impersonation"
	ProxyURL      Setting = "proxy-url"
)

// allowAnnotation lists a replica's Policy.Allow on its heartbeat, so that the CLI stores no kubeconfig that the hub would refuse.
const allowAnnotation = "warren.dev/kubeconfig-allow"

// Annotations returns the annotations from which AllowedBy reads the policy's settings.
func (p Policy) Annotations() map[string]string {
	if len(p.Allow) == 0 {
		return nil
	}
	var names []string
	for _, setting := range p.Allow {
		names = append(names, string(setting))
	}
	return map[string]string{allowAnnotation: strings.Join(names, ",")}
}

// AllowedBy reports whether the policy that the annotations are from allows the setting.
func (s Setting) AllowedBy(annotations map[string]string) bool {
	return slices.Contains(strings.Split(annotations[allowAnnotation], ","), string(s))
}

const useInline = "use a ServiceAccount token or an inline client certificate, as `warren cluster add` does"

func (p Policy) check(cluster *clientcmdapi.Cluster, user *clientcmdapi.AuthInfo) error {
	const embed = "embed its content with `kubectl config view --minify --flatten`"
	for _, file := range []struct{ field, path, remedy string }{
		{"certificate-authority", cluster.CertificateAuthority, embed},
		{"client-certificate", user.ClientCertificate, embed},
		{"client-key", user.ClientKey, embed},
		{"tokenFile", user.TokenFile, "put the token itself in the field token"},
	} {
		if file.path != "" {
			return fmt.Errorf("%s refers to a file, and the hub reads none; %s", file.field, file.remedy)
		}
	}

	impersonates := user.Impersonate != "" || user.ImpersonateUID != "" ||
		len(user.ImpersonateGroups) > 0 || len(user.ImpersonateUserExtra) > 0
	switch {
	case user.AuthProvider != nil:
		return errors.New("the user signs in through an auth-provider, and the hub runs none; " + useInline)
	case cluster.InsecureSkipTLSVerify && !slices.Contains(p.Allow, InsecureTLS):
		return errors.New("insecure-skip-tls-verify would hand the credential to any server; set certificate-authority-data instead, or start the hub with --kubeconfig-allow=insecure-tls")
	case impersonates && !slices.Contains(p.Allow, Impersonation):
		return errors.New("the user impersonates another (as, as-groups); remove that, or start the hub with --kubeconfig-allow=impersonation")
	case cluster.ProxyURL != "" && !slices.Contains(p.Allow, ProxyURL):
		return errors.New("the cluster sets proxy-url; remove it, or start the hub with --kubeconfig-allow=proxy-url")
	case cluster.ProxyURL != "" && !isProxyURL(cluster.ProxyURL):
		// client-go would refuse the URL too, but its error would quote the proxy's password.
		return errors.New("proxy-url is malformed; write it as http://, https:// or socks5://HOST:PORT")
	}
	return nil
}

func isProxyURL(text string) bool {
	proxy, err := url.Parse(text)
	return err == nil && (proxy.Scheme == "http" || proxy.Scheme == "https" || proxy.Scheme == "socks5")
}
