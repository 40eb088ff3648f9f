package account

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/warren-operator/warren/pkg/internal/hostname"
	"github.com/warren-operator/warren/pkg/internal/ngrok/agent/contract"
	ngrokapi "github.com/warren-operator/warren/pkg/internal/ngrok/api"
)

// The bindings of an endpoint, which say who can reach it.
const (
	Public     = "public"
	Internal   = "internal"
	Kubernetes = "kubernetes"
)

// standardPorts has the one port that each scheme has on a public domain.
var standardPorts = map[string]uint16{"http": 80, "https": 443, "tls": 443}

// EndpointURL is where an endpoint listens: its URL and its binding.
type EndpointURL struct {
	contract.URL

	Binding string
}

// ParseEndpointURL reads an endpoint's URL and bindings, and refuses what ngrok would.
func ParseEndpointURL(url string, bindings ...string) (EndpointURL, error) {
	parsed, err := contract.ParseURL(url)
	if err != nil {
		return EndpointURL{}, err
	}
	u := EndpointURL{URL: parsed, Binding: Public}
	if isInternal(u.Host) {
		u.Binding = Internal
	}
	if len(bindings) > 0 {
		u.Binding = cmp.Or(bindings[0], u.Binding)
	}
	if _, err := hostname.Clean(u.Host); err != nil {
		return EndpointURL{}, err
	}
	if err := u.validate(); err != nil {
		return EndpointURL{}, fmt.Errorf("%s: %w", u, err)
	}
	return u, nil
}

// URLOf returns where an endpoint at ngrok listens, or the zero value if Warren would not accept that.
func URLOf(endpoint ngrokapi.Endpoint) EndpointURL {
	url, _ := ParseEndpointURL(endpoint.URL, endpoint.Bindings...)
	return url
}

// IsBinding reports whether a text is one of the bindings.
func IsBinding(text string) bool { return text == Public || text == Internal || text == Kubernetes }

func (u EndpointURL) validate() error {
	switch standard := standardPorts[u.Scheme]; {
	case !IsBinding(u.Binding):
		return fmt.Errorf("the binding %.40q is not one of public, internal and kubernetes", u.Binding)
	case (u.Binding == Internal) != isInternal(u.Host):
		return errors.New("the binding internal and a host under .internal go together")
	case u.Binding == Kubernetes && (strings.Count(u.Host, ".") != 1 || hostname.IsWildcard(u.Host)):
		return errors.New("the binding kubernetes needs a host like service.namespace")
	case u.Binding == Kubernetes && u.Scheme == "https":
		return errors.New("the binding kubernetes does not take https://; use http:// or tcp://")
	case u.Binding == Public && !strings.Contains(strings.TrimPrefix(u.Host, "*."), "."):
		return errors.New("a public endpoint needs a full hostname")
	case u.NeedsDomain() && u.Port != standard:
		return fmt.Errorf("a public %s endpoint is on port %d", u.Scheme, standard)
	}
	return nil
}

// IsAddress reports whether the URL is a reserved TCP address.
func (u EndpointURL) IsAddress() bool { return u.Binding == Public && u.Scheme == "tcp" }

// NeedsDomain reports whether the URL's host must be reserved as a domain.
func (u EndpointURL) NeedsDomain() bool { return u.Binding == Public && u.Scheme != "tcp" }

// Domain returns the host if it must be reserved.
func (u EndpointURL) Domain() string {
	if u.NeedsDomain() {
		return u.Host
	}
	return ""
}

// withScheme returns the URL that a public domain has under a scheme.
func (u EndpointURL) withScheme(scheme string) EndpointURL {
	u.Scheme, u.Port = scheme, standardPorts[scheme]
	return u
}

// isAt reports whether the URL is at a reserved address or domain.
func (u EndpointURL) isAt(reservation string) bool {
	return u.Host == reservation || u.Address() == reservation
}

func isInternal(host string) bool { return strings.HasSuffix(host, ".internal") }
