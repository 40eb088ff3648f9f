package routing

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	"github.com/warren-operator/warren/pkg/apis/cloudflare/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/hostname"
	"github.com/warren-operator/warren/pkg/internal/serviceport"
)

const (
	notFound = "http_status:404"
	maxPath  = 1024
)

var (
	protocols      = []string{"http", "https", "tcp", "ssh", "rdp", "smb"}
	wellKnownPorts = map[int32]string{22: "ssh", 139: "smb", 443: "https", 445: "smb", 3389: "rdp"}

	errNoPort   = errors.New("has no such port")
	errOnlyTCP  = errors.New("cloudflared dials only TCP; choose a TCP port of the Service with port, or set a target")
	errNotAnURL = errors.New("must be a URL with a scheme and host but no path, such as http://web:8080, or http_status:CODE")
)

func subjectHostname(subject v1alpha1.Subject, domain string) (string, error) {
	return hostname.Clean(cmp.Or(strings.TrimSpace(subject.Spec.FQDN), strings.TrimSpace(subject.Name)+"."+domain))
}

func checkPath(path string) error {
	if path == "" {
		return nil
	}
	if len(path) > maxPath {
		return fmt.Errorf("path has more than %d characters", maxPath)
	}
	if _, err := regexp.Compile(path); err != nil {
		return fmt.Errorf("path must be a regular expression: %w", err)
	}
	return nil
}

// serviceURL returns the address of a subject's Service, or errNoPort if the Service or the port is missing. current is where the subject's rule leads now.
func serviceURL(service *corev1.Service, endpoints []discoveryv1.EndpointSlice, spec v1alpha1.SubjectSpec, current string) (address, warning string, err error) {
	port, found := portOf(service, spec)
	if !found {
		return "", "", errNoPort
	}
	protocol, usual := strings.ToLower(strings.TrimSpace(spec.Protocol)), cmp.Or(wellKnownPorts[port.Port], "http")
	if port.Protocol != corev1.ProtocolTCP || protocol == "udp" {
		return "", "", errOnlyTCP
	}
	if protocol != "" && !slices.Contains(protocols, protocol) {
		// cloudflare-operator ignores it too, so a manifest that worked there must work here.
		warning, protocol = fmt.Sprintf("protocol %.20q is unknown, so %s is used; choose from %s", protocol, usual, strings.Join(protocols, ", ")), ""
	}
	address = fmt.Sprintf("%s://%s.%s.svc:", cmp.Or(protocol, usual), service.Name, service.Namespace)
	number, known := serviceport.ToDial(service, port, endpoints)
	if !known && strings.HasPrefix(current, address) {
		return current, warning, nil // An application that is scaled to zero keeps its rule.
	}
	return address + strconv.Itoa(int(number)), warning, nil
}

func portOf(service *corev1.Service, spec v1alpha1.SubjectSpec) (port corev1.ServicePort, found bool) {
	if service == nil {
		return port, false
	}
	wanted := ""
	if spec.Port != nil {
		wanted = strings.ToLower(strings.TrimSpace(spec.Port.String()))
	}
	for _, p := range service.Spec.Ports {
		// One number may be there for both TCP and UDP.
		named := wanted == p.Name || wanted == strconv.Itoa(int(p.Port))
		if (!found && (wanted == "" || named)) || (wanted != "" && named && p.Protocol == corev1.ProtocolTCP) {
			port, found = p, true
		}
	}
	if number, err := strconv.ParseUint(wanted, 10, 16); !found && err == nil && number > 0 && service.Spec.Type == corev1.ServiceTypeExternalName {
		return corev1.ServicePort{Port: int32(number), Protocol: corev1.ProtocolTCP}, true
	}
	return port, found
}

// checkService accepts only targets that cloudflared accepts, because one bad target makes it reject all of a tunnel's rules.
func checkService(service string) (string, error) {
	scheme, rest, _ := strings.Cut(service, ":")
	status, _ := strconv.Atoi(rest)
	isBuiltIn := slices.Contains([]string{"hello_world", "hello-world", bastion, socksProxy}, service)
	isSocket := (scheme == "unix" || scheme == "unix+tls") && rest != ""
	isStatus := scheme == "http_status" && status >= 100 && status <= 999
	if isBuiltIn || isSocket || isStatus {
		return service, nil
	}
	u, err := url.Parse(strings.TrimSuffix(service, "/"))
	if err != nil || u.Hostname() == "" || u.User != nil || u.Path != "" || u.RawQuery != "" || u.Fragment != "" ||
		(!slices.Contains(protocols, u.Scheme) && u.Scheme != "ws" && u.Scheme != "wss") {
		return "", errNotAnURL // The text is not quoted, as it may hold a password.
	}
	return (&url.URL{Scheme: u.Scheme, Host: u.Host}).String(), nil
}
