// Package proxy is `warren proxy`, the data plane of one Gateway. It loads the snapshot that the hub stores
// in a Secret, follows EndpointSlices, and reports what it serves. It keeps serving without its API server.
//
// Only the CLI calls this package, and exits on an error. A snapshot that cannot be served is retried and reported.
package proxy

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.opentelemetry.io/otel/trace"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/warren-operator/warren/pkg/internal/conditions"
	"github.com/warren-operator/warren/pkg/internal/gateway/proxy/router"
	"github.com/warren-operator/warren/pkg/internal/gateway/proxy/snapshot"
	"github.com/warren-operator/warren/pkg/internal/podcache"
	"github.com/warren-operator/warren/pkg/internal/podreport"
	"github.com/warren-operator/warren/pkg/internal/wake"
)

const (
	retryPeriod  = 2 * time.Second
	pollInterval = 5 * time.Millisecond
	// quietPeriod is how long after the last load the memory of earlier tables is returned to the system.
	quietPeriod = time.Second
)

// Config holds a proxy's flags.
type Config struct {
	Client kubernetes.Interface
	// Namespace and Name are those of both the Secret with the snapshot and the ConfigMap for reports.
	Namespace, Name string
	Pod             string
	// BindHost is where listeners bind. Empty means everywhere.
	BindHost string
	// BindPorts has, by a listener's port, another one to bind in its place.
	BindPorts    map[string]int
	AdminAddress string
	// Tracer is nil if no spans are wanted.
	Tracer trace.Tracer
	// ShutdownDelay is how long the proxy goes on accepting connections once it is told
	// to stop, and DrainTimeout how long requests may take after that.
	ShutdownDelay, DrainTimeout time.Duration
}

type proxy struct {
	Config

	router    *router.Router
	collector *gcTuner
	decoder   snapshot.Decoder
	ports     *ports
	endpoints *endpoints
	reporter  *podreport.Writer[snapshot.Report]
	// serving is set once a snapshot has been loaded.
	serving, stopping atomic.Bool
	stale             prometheus.Gauge
}

// Run serves until ctx ends, and then drains.
func Run(ctx context.Context, config Config) error {
	// Snapshots and endpoints are watched until the last request has drained.
	running, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	collector := startGCTuner()
	defer collector.stop()
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	p := &proxy{
		Config:    config,
		collector: collector,
		router:    router.New(log.FromContext(ctx), registry, config.Tracer),
		endpoints: &endpoints{
			client: config.Client.DiscoveryV1().RESTClient(), namespaces: map[string]*namespace{}, onLoopback: net.ParseIP(config.BindHost).IsLoopback(),
		},
		reporter: podreport.NewWriter[snapshot.Report](podreport.Config{
			Client: config.Client.CoreV1().RESTClient(), Namespace: config.Namespace, Name: config.Name, Pod: config.Pod,
			Clock: clock.RealClock{}, Log: log.FromContext(ctx),
		}),
		stale: promauto.With(registry).NewGauge(prometheus.GaugeOpts{
			Name: "warren_proxy_snapshot_stale", Help: "1 while the latest snapshot is not served, or not on every port.",
		}),
	}
	if p.endpoints.onLoopback {
		p.router.AllowLoopback()
	}
	p.ports = &ports{router: p.router, host: config.BindHost, boundTo: config.BindPorts, drainTimeout: config.DrainTimeout, servers: map[int32]*http.Server{}}

	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", config.AdminAddress)
	if err != nil {
		return fmt.Errorf("listening for probes: %w", err)
	}
	admin := &http.Server{Handler: p.adminHandler(registry), ReadHeaderTimeout: 10 * time.Second}
	defer admin.Close()
	failed := make(chan error, 1)
	go func() { failed <- admin.Serve(listener) }()
	go p.watchSnapshots(running)
	// The report is removed as soon as the drain begins.
	reporting, stopReporting := context.WithCancel(ctx)
	var reporter sync.WaitGroup
	reporter.Go(func() { p.reporter.Run(reporting) })
	defer reporter.Wait()
	defer stopReporting()

	select {
	case err := <-failed:
		return fmt.Errorf("serving probes: %w", err)
	case <-ctx.Done():
		p.drain(running)
		return nil
	}
}

func (p *proxy) adminHandler(registry *prometheus.Registry) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{EnableOpenMetrics: true}))
	mux.HandleFunc("GET /healthz", func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if !p.serving.Load() || p.stopping.Load() {
			http.Error(w, "starting or stopping", http.StatusServiceUnavailable)
		}
	})
	return mux
}

// watchSnapshots loads each new snapshot. If it is invalid or missing, the last good snapshot stays in use.
func (p *proxy) watchSnapshots(ctx context.Context) {
	source := podcache.Source[*corev1.Secret]{Client: p.Client.CoreV1().RESTClient(), Namespace: p.Namespace, Resource: "secrets", Log: log.FromContext(ctx)}
	changed := wake.NewSignal()
	secrets := source.Watch(ctx, podcache.Named(p.Name), changed.Send)
	var (
		loaded     []byte
		report     snapshot.Report
		retry      <-chan time.Time
		freeMemory <-chan time.Time
	)
	for {
		select {
		case <-ctx.Done():
			return
		case <-changed:
		case <-retry:
		case <-freeMemory:
			p.collector.settle()
			continue
		}
		found, _ := secrets.List() // The cache logs its errors, and signals when it has recovered.
		if len(found) == 0 || (loaded != nil && bytes.Equal(found[0].Data[snapshot.Key], loaded)) {
			continue
		}
		before := report
		freeMemory = time.After(quietPeriod)
		loaded, retry, report.Error = found[0].Data[snapshot.Key], nil, ""
		p.stale.Set(0)
		if err := p.load(ctx, loaded, &report); err != nil {
			loaded, retry, report.Error = nil, time.After(retryPeriod), conditions.Shorten(err.Error())
			p.stale.Set(1)
		}
		if report != before {
			log.FromContext(ctx).Info("What is served has changed", "listeners", report.Listeners, "error", report.Error)
			p.reporter.Set(report)
		}
	}
}

// load switches the router and the ports to an encoded snapshot, and notes in the report which listeners are served.
func (p *proxy) load(ctx context.Context, stored []byte, report *snapshot.Report) error {
	next, err := p.decoder.Decode(stored)
	if err != nil {
		return err
	}
	table, err := p.router.NextTable(next, func(source snapshot.Source) *router.Pool { return p.endpoints.pool(ctx, source) })
	if err != nil {
		return err
	}
	if err := p.endpoints.awaitListing(ctx, !p.serving.Load()); err != nil {
		return err
	}
	p.router.LogAccess(next.AccessLog)
	p.router.Use(table)
	p.endpoints.keepOnly(next.Sources())
	report.Listeners, report.SignIn = next.ListenersDigest(), next.SignInDigest()
	err = p.ports.listenOn(ctx, table.Ports())
	p.serving.Store(true)
	if route, found := next.RouteWithUnknownProtection(); found {
		err = errors.Join(err, fmt.Errorf("%s is closed, because %s to enforce its protection", route, snapshot.TooOld))
	}
	return err
}

func (p *proxy) drain(ctx context.Context) {
	p.stopping.Store(true)
	logger := log.FromContext(ctx)
	logger.Info("Draining")
	// Nodes go on sending connections until they hear that the pod is leaving.
	<-time.After(p.ShutdownDelay)

	ctx, cancel := context.WithTimeout(ctx, p.DrainTimeout)
	defer cancel()
	p.ports.close()
	err := wait.PollUntilContextCancel(ctx, pollInterval, true, func(context.Context) (bool, error) { return p.router.Active() == 0, nil })
	if errors.Is(err, context.DeadlineExceeded) {
		logger.Info("Cutting off requests that outlasted the drain", "requests", p.router.Active())
	}
	p.router.FlushAccessLog(ctx)
}
