package proxy

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/warren-operator/warren/pkg/internal/gateway/proxy/router"
)

// ports opens and closes servers as listeners come and go.
type ports struct {
	router       *router.Router
	host         string
	boundTo      map[string]int
	drainTimeout time.Duration
	draining     sync.WaitGroup

	mu sync.Mutex
	// servers is nil after close.
	servers map[int32]*http.Server
}

// listenOn opens as many of the wanted ports as it can, and drains the ports that are no longer wanted.
func (p *ports) listenOn(ctx context.Context, wanted []int32) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	for port, server := range p.servers {
		if !slices.Contains(wanted, port) {
			p.drain(server)
			delete(p.servers, port)
		}
	}
	var errs []error
	for _, port := range wanted {
		if p.servers == nil || p.servers[port] != nil {
			continue
		}
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", net.JoinHostPort(p.host, p.portToBind(port)))
		if err != nil {
			errs = append(errs, err)
			continue
		}
		server := p.router.Server(port)
		p.servers[port] = server
		// Serve returns only when its listener is closed.
		go func() { _ = server.Serve(p.router.WrapListener(listener, port)) }()
	}
	return errors.Join(errs...)
}

func (p *ports) portToBind(port int32) string {
	return strconv.Itoa(cmp.Or(p.boundTo[strconv.Itoa(int(port))], int(port)))
}

func (p *ports) drain(server *http.Server) {
	p.draining.Go(func() {
		ctx, cancel := context.WithTimeout(context.Background(), p.drainTimeout)
		defer cancel()
		if server.Shutdown(ctx) != nil {
			_ = server.Close()
		}
	})
}

// close returns when all servers have drained.
func (p *ports) close() {
	p.mu.Lock()
	for _, server := range p.servers {
		p.drain(server)
	}
	p.servers = nil
	p.mu.Unlock()
	p.draining.Wait()
}
