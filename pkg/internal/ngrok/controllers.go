package ngrok

import (
	"context"
	"crypto/x509"
	"errors"
	"net"
	"os"
	"time"

	"github.com/spf13/pflag"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ingressv1alpha1 "github.com/warren-operator/warren/pkg/apis/ngrok/ingress/v1alpha1"
	warrenv1alpha1 "github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/fleet"
	"github.com/warren-operator/warren/pkg/internal/feature"
	"github.com/warren-operator/warren/pkg/internal/flagvalue"
	ngrokaccount "github.com/warren-operator/warren/pkg/internal/ngrok/account"
	ngrokapi "github.com/warren-operator/warren/pkg/internal/ngrok/api"
	ngrokdomain "github.com/warren-operator/warren/pkg/internal/ngrok/domain"
	ngrokendpoint "github.com/warren-operator/warren/pkg/internal/ngrok/endpoint"
	"github.com/warren-operator/warren/pkg/internal/ngrok/ippolicy"
	"github.com/warren-operator/warren/pkg/internal/ngrok/serviceendpoint"
	"github.com/warren-operator/warren/pkg/internal/ngrok/takeover"
)

// builder holds the feature's flags.
type builder struct {
	serverAddr    string
	edgeCA        []byte
	reclaimPolicy ingressv1alpha1.ReclaimPolicy
	releaseDelay  time.Duration
}

func (b *builder) BindFlags(flags *pflag.FlagSet) {
	flagvalue.Bind(flags, &b.serverAddr, "ngrok-server-addr", "", parseEdgeAddr, "the `host:port` that agents connect to, if not ngrok's own")
	flagvalue.Bind(flags, &b.edgeCA, "ngrok-root-cas", "", readRoots, "a PEM `file` of the authorities that agents trust there, if not ngrok's own")
	flagvalue.Bind(flags, &b.reclaimPolicy, "ngrok-domain-reclaim-policy", string(ingressv1alpha1.ReclaimDelete),
		flagvalue.OneOf(ingressv1alpha1.ReclaimDelete, ingressv1alpha1.ReclaimRetain), "the reclaim `policy` of the Domains made for endpoints: Delete or Retain")
	flagvalue.Bind(flags, &b.releaseDelay, "release-delay", "1h", flagvalue.Duration, "the `duration` for which an ngrok address or domain is held after it stops serving; 0 releases it at once")
}

func parseEdgeAddr(text string) (string, error) {
	if host, port, err := net.SplitHostPort(text); text != "" && (err != nil || host == "" || port == "" || text[0] == '[') {
		return "", errors.New("it must be a name or an IPv4 address and a port, like connect.example.com:443")
	}
	return text, nil
}

func readRoots(path string) ([]byte, error) {
	if path == "" {
		return nil, nil
	}
	roots, err := os.ReadFile(path) //nolint:gosec // The administrator names it.
	if err == nil && !x509.NewCertPool().AppendCertsFromPEM(roots) {
		err = errors.New("it holds no PEM certificate")
	}
	return roots, err
}

func (b *builder) Build(hub feature.Hub) feature.Controllers {
	// A replica has one client for the provider, which holds the replica's share of the budgets.
	api := ngrokapi.New(hub.APIURL, hub.Env.Clock, hub.API)
	manager, domains := ngrokaccount.NewManager(hub, api, b.releaseDelay), ngrokdomain.Generator{ReclaimPolicy: b.reclaimPolicy}
	adoptable := func(ctx context.Context, spoke client.Reader) error { return takeover.Ready(ctx, hub.Accounts, spoke) }
	return feature.Controllers{
		Spoke: fleet.Feature{Adoptable: adoptable, Controllers: []fleet.Controller{
			serviceendpoint.Controller(manager, domains),
			ngrokendpoint.AgentController(manager, domains, ngrokendpoint.AgentSettings{
				Pods: hub.OwnImageDefaults(warrenv1alpha1.WorkloadAgent), Rollouts: hub.Rollouts, ServerAddr: b.serverAddr, EdgeCA: b.edgeCA,
			}),
			ngrokendpoint.CloudController(manager, domains),
			ngrokendpoint.PolicyController(hub.Env),
			ngrokendpoint.NgrokPolicyController(hub.Env),
			ngrokdomain.Controller(manager),
			ippolicy.Controller(manager),
		}},
		Provider: manager,
	}
}
