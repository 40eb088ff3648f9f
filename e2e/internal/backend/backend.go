// Package backend stands in for the pods behind a Gateway. Each answers with its name.
package backend

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"time"

	"golang.org/x/net/websocket"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	testpb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// The names of a pod's ports, and what it adds to its answers.
const (
	HTTPPort = "http"
	GRPCPort = "grpc"
	// Trailer has the pod's name, after a gRPC call.
	Trailer = "served-by"
	// ClientHeader has the X-Forwarded-For of an HTTP request.
	ClientHeader = "Seen-Client"
)

// Pod serves HTTP, with a WebSocket that echoes at /ws, and gRPC's test service.
type Pod struct {
	testpb.UnimplementedTestServiceServer

	Name               string
	HTTPAddr, GRPCAddr *net.TCPAddr

	http *http.Server
	grpc *grpc.Server
}

// Start starts a pod on loopback.
func Start(name string) (*Pod, error) {
	web, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return nil, err
	}
	rpc, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return nil, errors.Join(err, web.Close())
	}
	mux := http.NewServeMux()
	mux.Handle("/ws", websocket.Handler(func(conn *websocket.Conn) { _, _ = io.Copy(conn, conn) }))
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set(ClientHeader, r.Header.Get("X-Forwarded-For"))
		_, _ = io.WriteString(w, name)
	})
	p := &Pod{
		Name: name, HTTPAddr: web.Addr().(*net.TCPAddr), GRPCAddr: rpc.Addr().(*net.TCPAddr),
		http: &http.Server{Handler: mux, ReadHeaderTimeout: time.Minute}, grpc: grpc.NewServer(),
	}
	testpb.RegisterTestServiceServer(p.grpc, p)
	go func() { _ = p.http.Serve(web) }()
	go func() { _ = p.grpc.Serve(rpc) }()
	return p, nil
}

// Drain finishes what is under way, and takes nothing new.
func (p *Pod) Drain(ctx context.Context) error {
	defer p.grpc.GracefulStop()
	return p.http.Shutdown(ctx)
}

// Close cuts all connections.
func (p *Pod) Close() {
	p.grpc.Stop()
	_ = p.http.Close()
}

// Slice returns an EndpointSlice of the pod alone, with one label that says whose it is.
func (p *Pod) Slice(namespace, label, owner string) *discoveryv1.EndpointSlice {
	port := func(name string, addr *net.TCPAddr) discoveryv1.EndpointPort {
		return discoveryv1.EndpointPort{Name: &name, Port: new(int32(addr.AddrPort().Port()))}
	}
	return LoopbackSlice(metav1.ObjectMeta{Namespace: namespace, Name: owner + "-" + p.Name, Labels: map[string]string{label: owner}},
		port(HTTPPort, p.HTTPAddr), port(GRPCPort, p.GRPCAddr))
}

// LoopbackSlice has the type FQDN, which is the only one that can hold a loopback address.
func LoopbackSlice(object metav1.ObjectMeta, ports ...discoveryv1.EndpointPort) *discoveryv1.EndpointSlice {
	return &discoveryv1.EndpointSlice{
		ObjectMeta: object, AddressType: discoveryv1.AddressTypeFQDN, Ports: ports,
		Endpoints: []discoveryv1.Endpoint{{Addresses: []string{"127.0.0.1"}}},
	}
}

// UnaryCall fails if the request asks it to, and then sends nothing but trailers.
func (p *Pod) UnaryCall(ctx context.Context, req *testpb.SimpleRequest) (*testpb.SimpleResponse, error) {
	if err := grpc.SetTrailer(ctx, metadata.Pairs(Trailer, p.Name)); err != nil {
		return nil, err
	}
	if err := failure(req.GetResponseStatus()); err != nil {
		return nil, err
	}
	return &testpb.SimpleResponse{Hostname: p.Name, Payload: req.GetPayload()}, nil
}

// FullDuplexCall echoes each message as it comes, until one asks it to fail.
func (p *Pod) FullDuplexCall(stream testpb.TestService_FullDuplexCallServer) error {
	stream.SetTrailer(metadata.Pairs(Trailer, p.Name))
	for {
		req, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if err := failure(req.GetResponseStatus()); err != nil {
			return err
		}
		if err := stream.Send(&testpb.StreamingOutputCallResponse{Payload: req.GetPayload()}); err != nil {
			return err
		}
	}
}

func failure(asked *testpb.EchoStatus) error {
	return status.Error(codes.Code(asked.GetCode()), asked.GetMessage()) //nolint:gosec // Codes are small.
}
