package tunnelroute

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/idna"
	corev1 "k8s.io/api/core/v1"

	"github.com/warren-operator/warren/pkg/apis/cloudflare/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/cloudflare"
	"github.com/warren-operator/warren/pkg/internal/reconcile"
)

const (
	// CertsDir is where connectors mount a Tunnel's originCaPool.
	CertsDir = "/etc/cloudflared/certs"

	notFound = "http_status:404"
)

var hostnames = idna.New(idna.MapForLookup(), idna.BidiRule(), idna.VerifyDNSLength(true), idna.CheckHyphens(false), idna.StrictDomainName(false))

var asciiHostname = regexp.MustCompile(`^([a-z0-9_]([-a-z0-9_]*[a-z0-9_])?\.)*[a-z0-9]([-a-z0-9]*[a-z0-9])?$`)

// Hostname returns the one form of a name that DNS and cloudflared compare by.
func Hostname(typed string) (string, error) {
	rest, wildcard := strings.CutPrefix(strings.TrimSuffix(strings.TrimSpace(typed), "."), "*.")
	name, err := hostnames.ToASCII(rest)
	if err != nil || !asciiHostname.MatchString(name) {
		return "", fmt.Errorf("%q is not a hostname; write it like app.example.com or *.example.com", typed)
	}
	if wildcard {
		return "*." + name, nil
	}
	return name, nil
}

// ruleFor translates one subject. A rule may come with an error: a subject whose
// Service is missing answers 404 until it appears. Otherwise an error drops it.
func ruleFor(subject v1alpha1.Subject, in inputs) (cloudflare.Rule, error) {
	invalid := func(err error) (cloudflare.Rule, error) {
		return cloudflare.Rule{}, reconcile.Stalled("InvalidSubject", "subject %s: %w", subject.Name, err)
	}
	spec := subject.Spec
	hostname, err := subjectHostname(subject, in.zone)
	if err != nil {
		return invalid(err)
	}
	if _, err := regexp.Compile(spec.Path); err != nil {
		return invalid(fmt.Errorf("path must be a regular expression: %w", err))
	}
	rule := cloudflare.Rule{Hostname: hostname, Path: spec.Path, Service: strings.TrimSpace(spec.Target)}
	rule.OriginRequest = cloudflare.OriginRequest{NoTLSVerify: spec.NoTLSVerify, HTTP2Origin: spec.HTTP2Origin, ProxyType: spec.ProxyType}
	if spec.CAPool != "" {
		// A connector rejects all of its rules if one names a file that it lacks.
		if !slices.Contains(in.caFiles, spec.CAPool) {
			return invalid(fmt.Errorf("caPool %q is not a key of the Secret that the Tunnel's originCaPool names; add it there", spec.CAPool))
		}
		rule.OriginRequest.CAPool = path.Join(CertsDir, spec.CAPool)
	}

	if rule.Service == "" {
		service := in.services[subject.Name]
		if service == nil || len(service.Spec.Ports) == 0 {
			rule.Service = notFound
			return rule, reconcile.Waiting("ServiceNotFound", "%s answers 404 until Service %s exists and has a port", hostname, subject.Name)
		}
		if rule.Service, err = serviceURL(service, spec.Protocol); err != nil {
			return invalid(err)
		}
	}
	if rule.Service, err = checkService(rule.Service); err != nil {
		return invalid(fmt.Errorf("target %w", err))
	}
	return rule, nil
}

func subjectHostname(subject v1alpha1.Subject, zone string) (string, error) {
	hostname, err := Hostname(cmp.Or(strings.TrimSpace(subject.Spec.FQDN), subject.Name+"."+zone))
	if err == nil && hostname != zone && !strings.HasSuffix(hostname, "."+zone) {
		return "", fmt.Errorf("%s is outside the Tunnel's domain %s; use a Tunnel of that zone", hostname, zone)
	}
	return hostname, err
}

var wellKnownPorts = map[int32]string{22: "ssh", 139: "smb", 443: "https", 445: "smb", 3389: "rdp"}

func serviceURL(service *corev1.Service, protocol string) (string, error) {
	port := service.Spec.Ports[0]
	protocol = strings.ToLower(strings.TrimSpace(protocol))
	if port.Protocol != corev1.ProtocolTCP || protocol == "udp" {
		return "", errors.New("cloudflared dials only TCP; put a TCP port first in the Service, or set a target")
	}
	protocol = cmp.Or(protocol, wellKnownPorts[port.Port], "http")
	if !slices.Contains([]string{"http", "https", "tcp", "ssh", "rdp", "smb"}, protocol) {
		return "", fmt.Errorf("protocol %q is unknown; use http, https, tcp, ssh, rdp or smb", protocol)
	}
	return fmt.Sprintf("%s://%s.%s.svc:%d", protocol, service.Name, service.Namespace, port.Port), nil
}

// checkService accepts what cloudflared does, which would otherwise reject the whole tunnel's rules.
func checkService(service string) (string, error) {
	scheme, rest, _ := strings.Cut(service, ":")
	switch scheme {
	case "hello_world", "hello-world", "bastion", "socks-proxy":
		if scheme == service {
			return service, nil
		}
	case "unix", "unix+tls":
		if rest != "" {
			return service, nil
		}
	case "http_status":
		if status, err := strconv.Atoi(rest); err == nil && status >= 100 && status <= 999 {
			return service, nil
		}
	}
	u, err := url.Parse(strings.TrimSuffix(service, "/"))
	if err != nil || u.Hostname() == "" || u.User != nil || u.Path != "" || u.RawQuery != "" || u.Fragment != "" ||
		!slices.Contains([]string{"http", "https", "ws", "wss", "tcp", "ssh", "rdp", "smb"}, u.Scheme) {
		// It is not quoted, as it may hold a password.
		return "", errors.New("must be a URL with a scheme and host but no path, such as http://web:8080, or http_status:CODE")
	}
	return u.Scheme + "://" + u.Host, nil
}
