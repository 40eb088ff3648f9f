package enroll

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"

	"k8s.io/utils/ptr"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/admin/kubeclient"
	"github.com/warren-operator/warren/pkg/internal/hostname"
	"github.com/warren-operator/warren/pkg/internal/kubeconfig"
)

// redacted stands for a credential in what is printed.
const redacted = "REDACTED"

// chooseProxy returns the proxy-url of the user's kubeconfig if the hub is to use it too, and otherwise nil.
func (p *Plan) chooseProxy(spoke *kubeclient.Cluster, progress Progress) (proxy *url.URL, err error) {
	// client-go sets Proxy only for a proxy-url, and not for HTTPS_PROXY. It gives the same answer for every request.
	if spoke.Config.Proxy == nil || !ptr.Deref(p.choices.KeepProxyURL, true) || p.address.Server == kubeclient.InClusterServer {
		return nil, nil
	}
	if proxy, err = spoke.Config.Proxy(&http.Request{}); err != nil {
		return nil, fmt.Errorf("reading the proxy-url of %s: %w", spoke.Name, err)
	}
	if why := p.whyNoProxy(); why != "" {
		progress.Warn(fmt.Sprintf("the proxy-url of %s is left out, because %s; if the hub needs that proxy to reach %s, "+
			"run the hub with --kubeconfig-allow=proxy-url (the chart's kubeconfigs.allow), then run this command again", spoke.Name, why, p.address.Server))
		return nil, nil
	}
	if hostname.IsLoopbackURL(proxy.String()) {
		progress.Warn("the proxy " + proxy.Host + " is at a loopback address, which a hub in a pod cannot reach; if yours is in one, pass --keep-proxy-url=false")
	}
	return proxy, nil
}

// whyNoProxy returns "" if the hub takes a kubeconfig with a proxy-url. While the hub is down, a cluster that has one keeps it.
func (p *Plan) whyNoProxy() string {
	switch {
	case slices.ContainsFunc(p.replicas, func(r kubeclient.Replica) bool { return r.Alive && !kubeconfig.ProxyURL.AllowedBy(r.Annotations) }):
		return "the hub does not allow one"
	case !kubeclient.AnyAlive(p.replicas) && !p.existing.hasProxy():
		return "no replica is running to say that the hub allows one"
	}
	return ""
}

func (r registration) hasProxy() bool {
	if !r.hasKubeconfig() {
		return false
	}
	config, err := kubeconfig.Parse(r.secret.Data[v1alpha1.KubeconfigKey], kubeconfig.Policy{Allow: []kubeconfig.Setting{kubeconfig.ProxyURL}})
	return err == nil && config.Proxy != nil
}

// withoutCredential hides the user name as well as the password, since some proxies take a token there.
func withoutCredential(proxy *url.URL) *url.URL {
	if proxy == nil || proxy.User == nil {
		return proxy
	}
	shown := *proxy
	shown.User = url.User(redacted)
	return &shown
}
