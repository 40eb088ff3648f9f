package fleet

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/client-go/util/connrotation"

	"github.com/warren-operator/warren/pkg/internal/hublease"
	"github.com/warren-operator/warren/pkg/internal/sharding/gate"
	"github.com/warren-operator/warren/pkg/internal/telemetry"
)

// ErrNotOwner is the error of a write that was refused or cut short because
// this replica does not own the cluster, or cannot be sure of it just now. A
// reconciler that returns it is called again if the cluster stays.
var ErrNotOwner = gate.ErrClosed

// Gate guards calls that a reconciler makes to any other system. A request other than GET or HEAD passes only if it has a
// reconcile's context and this replica still owns the reconcile's cluster. The request is cancelled if that ownership ends,
// and its User-Agent names the cluster, the replica and the epoch.
func Gate(base http.RoundTripper) http.RoundTripper {
	return gate.Transport{Base: base, Term: gate.LeaseTermFrom}
}

// gateWrites lets a write reach a spoke only while the cluster is engaged, and only within what its registration covers.
// pathPrefix is the path in the server's URL, which an API proxy such as Rancher's has.
func (c *connection) gateWrites(base http.RoundTripper, pathPrefix string) promhttp.RoundTripperFunc {
	return func(req *http.Request) (*http.Response, error) {
		if !gate.IsWrite(req) {
			return base.RoundTrip(req)
		}
		if isTokenRequest(req.Context()) {
			return Gate(base).RoundTrip(req)
		}
		e := c.engagement.Load()
		if e == nil || e.ctx.Err() != nil {
			return gate.Refuse(req, ErrNotOwner)
		}
		target := describeRequest(req, strings.TrimPrefix(req.URL.Path, pathPrefix))
		// A former hub's ownership Lease is taken over even in a namespace that this registration does not cover.
		isHubLease := target.Resource == "leases" && target.Name == hublease.Name
		if err := e.member.Load().checkScope(target); err != nil && !isHubLease && !c.isOwnRelay(target) {
			return gate.Refuse(req, err)
		}
		if target.Resource != "leases" {
			c.hubLeases.onWrite(target.Namespace)
		}
		return gate.Transport{Base: base, Term: func(context.Context) *gate.LeaseTerm { return e.term }}.RoundTrip(req)
	}
}

func (m Member) checkScope(target *request.RequestInfo) error {
	switch {
	case target.Namespace == "" && !m.Primary:
		return fmt.Errorf("cluster %s may not write %s: only the oldest registration of an API server writes cluster-scoped objects", m.Name, target.Resource)
	case target.Namespace != "" && len(m.Spec.Namespaces) > 0 && !slices.Contains(m.Spec.Namespaces, target.Namespace):
		return fmt.Errorf("namespace %s is not in spec.namespaces of MemberCluster %s", target.Namespace, m.Name)
	}
	return nil
}

// traced gives requests to an API server spans, with names like "update tunnels/status".
func traced(base http.RoundTripper) http.RoundTripper {
	return telemetry.Traced(base, func(req *http.Request) string {
		apiPath := req.URL.Path[max(0, strings.Index(req.URL.Path, "/api")):]
		info := describeRequest(req, apiPath)
		return strings.TrimSpace(info.Verb + " " + path.Join(info.Resource, info.Subresource))
	})
}

var requestInfos = request.RequestInfoFactory{APIPrefixes: sets.NewString("api", "apis"), GrouplessAPIPrefixes: sets.NewString("api")}

func describeRequest(req *http.Request, apiPath string) *request.RequestInfo {
	// On error the result is still as complete as it can be.
	info, _ := requestInfos.NewRequestInfo(&http.Request{Method: req.Method, URL: &url.URL{Path: apiPath}})
	return info
}

// dialUntil returns a dialer whose TCP connections close when ctx ends. Each cluster has its own, so that no two share a
// TCP connection. client-go caches transports with their dialers, so the dialer must hold no reference to the cluster.
func dialUntil(ctx context.Context, dial connrotation.DialFunc) connrotation.DialFunc {
	if dial == nil {
		dial = (&net.Dialer{Timeout: probeTimeout, KeepAlive: 30 * time.Second}).DialContext
	}
	dialer := connrotation.NewDialer(dial)
	context.AfterFunc(ctx, dialer.CloseAll)
	ended := ctx.Done()
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dialer.DialContext(ctx, network, address)
		select {
		case <-ended:
			dialer.CloseAll() // This dial finished after the first CloseAll.
			return nil, net.ErrClosed
		default:
			return conn, err
		}
	}
}
