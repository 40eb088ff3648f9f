package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	testpb "google.golang.org/grpc/interop/grpc_testing"

	"github.com/warren-operator/warren/e2e/internal/rig"
)

// gatewayCallers is how many requests are under way at once.
const gatewayCallers = 16

// gatewayCall makes a request, and takes a number that is new each time.
type gatewayCall func(ctx context.Context, n int) error

type httpCaller struct {
	client *http.Client
	url    string
}

func newHTTPCaller(address netip.AddrPort) httpCaller {
	return httpCaller{&http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: gatewayCallers}}, "http://" + address.String()}
}

func (h httpCaller) call(ctx context.Context, route int) error {
	host, prefix := placeOfRoute(route)
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, h.url+prefix+"items/7", nil)
	if err != nil {
		return err
	}
	req.Host = host
	res, err := h.client.Do(req)
	if err != nil {
		return err
	}
	defer res.Body.Close()
	if _, err := io.Copy(io.Discard, res.Body); err != nil || res.StatusCode == http.StatusOK {
		return err
	}
	return fmt.Errorf("%s%s: %s", host, prefix, res.Status)
}

// across takes the first so many routes in turn.
func (h httpCaller) across(routes int) gatewayCall {
	return func(ctx context.Context, n int) error { return h.call(ctx, n%routes) }
}

// newGRPCCaller makes unary calls over one connection, which lasts as long as ctx.
func newGRPCCaller(ctx context.Context, address netip.AddrPort) (gatewayCall, error) {
	conn, err := grpc.NewClient("passthrough:///"+address.String(), grpc.WithAuthority(grpcHost), grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	service := testpb.NewTestServiceClient(conn)
	return func(ctx context.Context, _ int) error {
		_, err := service.UnaryCall(ctx, &testpb.SimpleRequest{Payload: &testpb.Payload{Body: make([]byte, 64)}})
		return err
	}, nil
}

// gatewayLoad sums up one or more spells of load on a proxy.
type gatewayLoad struct {
	answered     waits
	failed       int
	firstFailure error
	took, cpu    time.Duration
}

// add keeps callers busy for as long as during runs.
func (l *gatewayLoad) add(ctx context.Context, proxy *rig.Replica, callers int, call gatewayCall, during func() error) error {
	before, err := proxy.Stat()
	if err != nil {
		return err
	}
	var (
		group sync.WaitGroup
		mu    sync.Mutex
	)
	loading, stop := context.WithCancel(ctx)
	began := time.Now()
	for caller := range callers {
		group.Go(func() {
			for n := caller; loading.Err() == nil; n += callers {
				sent := time.Now()
				err := call(ctx, n)
				took := time.Since(sent)
				mu.Lock()
				if l.firstFailure = cmp.Or(l.firstFailure, err); err != nil {
					l.failed++
				} else {
					l.answered = append(l.answered, took)
				}
				mu.Unlock()
			}
		})
	}
	err = during()
	stop()
	group.Wait()
	l.took += time.Since(began)
	after, statErr := proxy.Stat()
	l.cpu += time.Duration((after.CPUTime() - before.CPUTime()) * float64(time.Second))
	return cmp.Or(err, statErr)
}

// addSpell fails if any request does.
func (l *gatewayLoad) addSpell(ctx context.Context, proxy *rig.Replica, call gatewayCall, spell time.Duration) error {
	err := l.add(ctx, proxy, gatewayCallers, call, func() error { return observe(ctx, spell) })
	return cmp.Or(err, l.firstFailure)
}

func (l *gatewayLoad) perSecond() float64 { return float64(len(l.answered)) / l.took.Seconds() }

func (l *gatewayLoad) cpuEach() time.Duration { return l.cpu / time.Duration(max(1, len(l.answered))) }

func (l *gatewayLoad) showCPU() string { return fmt.Sprintf("%d µs", l.cpuEach().Microseconds()) }
