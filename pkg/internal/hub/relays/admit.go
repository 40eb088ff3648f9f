package relays

import (
	"context"
	"errors"
	"net"
	"net/http"
	"strings"

	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/relay"
	"github.com/warren-operator/warren/pkg/internal/telemetry"
)

// refusalCause is a value of the label of telemetry.RelayRefusals.
type refusalCause string

const (
	causeHandshake  refusalCause = "handshake"
	causeCredential refusalCause = "credential"
	causeOverload   refusalCause = "overload"
	causeProtocol   refusalCause = "protocol"
)

func refused(cause refusalCause) { telemetry.RelayRefusals.WithLabelValues(string(cause)).Inc() }

func (l *Listener) routes() http.Handler {
	routes := http.NewServeMux()
	routes.HandleFunc("GET "+relay.Path, l.greet)
	routes.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		if !l.accepting.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	})
	return routes
}

// greet takes a caller through the handshake. It returns once the session runs, which frees what the HTTP server held for it.
func (l *Listener) greet(w http.ResponseWriter, r *http.Request) {
	hub, raw := l.authority.Load(), connOf(r.Context())
	caller, err := relay.Accept(w, r, hub.certificate)
	if err != nil {
		refused(causeHandshake)
		return
	}
	if caller.Key.Equal(hub.key.Public()) {
		err = l.welcomePeer(raw, caller)
	} else {
		err = l.welcomeRelay(raw, caller)
	}
	if refusal, ok := errors.AsType[relay.RefusalError](err); ok {
		_ = relay.Send(caller, relay.Welcome{Refusal: refusal})
		if refusal != relay.ErrNotHere {
			refused(causeCredential)
		}
	}
	if err != nil {
		log.FromContext(l.ctx).V(1).Info("Refused a relay", "from", r.RemoteAddr, "error", err.Error())
		_ = caller.Close()
	}
}

func (l *Listener) welcomePeer(raw *meteredConn, caller *relay.Caller) error {
	raw.admit(rate.NewLimiter(rate.Inf, 0))
	if err := relay.Send(caller, relay.Welcome{}); err != nil {
		return err
	}
	session, err := relay.Serve(caller.Conn)
	if err == nil {
		go l.servePeer(session)
	}
	return err
}

func (l *Listener) welcomeRelay(raw *meteredConn, caller *relay.Caller) error {
	if !l.accepting.Load() {
		return relay.ErrNotHere
	}
	name := caller.Hello.Cluster
	budget, err := l.admit(raw.ctx, caller)
	if err != nil {
		return err
	}
	raw.admit(budget.overhead)
	logger := log.FromContext(l.ctx).WithValues("cluster", name)

	// The relay moves its connections as soon as it has the Welcome, so the session must be
	// in the directory before. Nothing else may be written ahead of the Welcome, though.
	welcomed := make(chan struct{})
	defer close(welcomed)
	started, err := relay.Serve(&guard{
		ReadWriteCloser: afterWelcome{caller.Conn, welcomed}, ctx: raw.ctx, data: budget.data, pings: newPingLimit(),
		onData: func(bytes int) { raw.overhead.Add(-int64(bytes)) },
		onViolation: func(err error) {
			refused(causeProtocol)
			logger.V(1).Info("Ended the session of a relay that broke the protocol", "error", err.Error())
		},
	})
	if err != nil {
		return err
	}
	s := &session{Session: started, key: caller.Key, end: raw.end}
	s.verified.Store(caller.Hello.Verified)
	if !l.directory.addSession(name, s) {
		return relay.ErrUnknown
	}
	context.AfterFunc(raw.ctx, func() { l.directory.removeSession(name, s) })
	go l.verify(log.IntoContext(raw.ctx, logger), name, s)
	return relay.Send(caller, relay.Welcome{})
}

// afterWelcome holds back a session's writes until the Welcome has been sent.
type afterWelcome struct {
	relay.Conn

	welcomed <-chan struct{}
}

func (c afterWelcome) Write(p []byte) (int, error) {
	<-c.welcomed
	return c.Conn.Write(p)
}

// admit returns once the directory has the caller's key for the cluster that the caller names.
// It decides from the cache, so a stranger causes no request to the hub's API server.
func (l *Listener) admit(ctx context.Context, caller *relay.Caller) (budget, error) {
	for {
		known, found := l.directory.get(caller.Hello.Cluster)
		if !found {
			return budget{}, relay.ErrUnknown
		}
		next, admission, err := known.record.Admit(caller.Hello, caller.Key, l.Clock.Now())
		if err != nil || admission == relay.Known {
			return known.budget, err
		}
		// The update is conditional, so of two callers with one token only one gets its key stored. Each then decides again.
		if err := l.store(ctx, known.secret.DeepCopy(), next, admission, caller.Hello.APIServer); err != nil {
			return budget{}, err
		}
		select {
		case <-known.outdated:
		case <-ctx.Done():
			return budget{}, ctx.Err()
		}
	}
}

func (l *Listener) store(ctx context.Context, secret *corev1.Secret, record relay.Record, admission relay.Admission, server relay.APIServer) (err error) {
	message := "A relay renewed its key"
	if admission == relay.Joining {
		message = "A relay joined"
		delete(secret.Annotations, v1alpha1.RenewTokenAnnotation)
		if secret.Data[v1alpha1.KubeconfigKey], err = kubeconfigFor(secret.Name, server); err != nil {
			return relay.ErrAPIServer
		}
	}
	if err := record.WriteTo(secret); err != nil {
		return err
	}
	switch err := l.secrets.Update(ctx, secret); {
	case apierrors.IsConflict(err):
	case err != nil:
		log.FromContext(ctx).Error(err, "Could not store the key of a relay", "cluster", secret.Name)
		return relay.ErrNotHere
	default:
		log.FromContext(ctx).Info(message, "cluster", secret.Name)
	}
	return nil
}

// kubeconfigFor returns a kubeconfig with no credential. Each part is checked and encoded anew, since it comes from the spoke.
func kubeconfigFor(name string, server relay.APIServer) ([]byte, error) {
	address, err := relay.ParseAddress(server.Address)
	if err != nil {
		return nil, err
	}
	cluster := &clientcmdapi.Cluster{Server: "https://" + address, TLSServerName: server.ServerName}
	if server.ServerName != "" && net.ParseIP(server.ServerName) == nil && len(validation.IsDNS1123Subdomain(strings.ToLower(server.ServerName))) > 0 {
		return nil, errors.New("the server name is not a host name")
	}
	if len(server.CA) > 0 {
		certificates, err := cert.ParseCertsPEM(server.CA)
		if err != nil {
			return nil, err
		}
		if cluster.CertificateAuthorityData, err = cert.EncodeCertificates(certificates...); err != nil {
			return nil, err
		}
	}
	return clientcmd.Write(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{name: cluster},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name}},
		CurrentContext: name,
	})
}
