package fleet

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/client-go/rest"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
)

const maxReconnectPause = 10 * time.Second

// target is everything that a connection is made from.
type target struct {
	Registered bool
	Kubeconfig []byte
	// Keys are the Secret's, and are set only if the kubeconfig's is not among them.
	Keys       []string
	Namespaces []string
	Disabled   []string
}

func targetOf(r registration) target {
	// Until the MemberCluster exists, there is no telling which namespaces may be watched.
	if r.secret == nil || r.object == nil {
		return target{}
	}
	t := target{Registered: true, Namespaces: r.object.Spec.Namespaces, Disabled: r.object.Spec.DisabledFeatures}
	var found bool
	if t.Kubeconfig, found = r.secret.Data[v1alpha1.KubeconfigKey]; !found {
		t.Keys = slices.Sorted(maps.Keys(r.secret.Data))
	}
	return t
}

// connection keeps a link to one cluster up, alone and for as long as it takes.
type connection struct {
	target  target
	changed signal
	close   context.CancelFunc

	mu      sync.Mutex
	link    *link
	problem *problem
}

func startConnection(ctx context.Context, f *Fleet, t target, changed signal) *connection {
	c := &connection{target: t, changed: changed}
	ctx, c.close = context.WithCancel(ctx)
	if !t.Registered {
		c.problem = &problem{reason: v1alpha1.ReasonSecretMissing, stalled: true}
		return c
	}
	config, err := t.parse(f.options.ParseKubeconfig)
	if err != nil {
		c.problem = &problem{reason: v1alpha1.ReasonInvalidKubeconfig, message: err.Error(), stalled: true}
		return c
	}
	go c.run(ctx, f, config)
	return c
}

func (t target) parse(parse func([]byte) (*rest.Config, error)) (*rest.Config, error) {
	if t.Kubeconfig == nil && len(t.Keys) > 0 {
		return nil, fmt.Errorf("the Secret's key %q is missing, and it has only %q; store the kubeconfig under that key", v1alpha1.KubeconfigKey, t.Keys)
	}
	if len(t.Kubeconfig) == 0 {
		return nil, fmt.Errorf("the Secret's key %q is missing or empty; store the kubeconfig under it", v1alpha1.KubeconfigKey)
	}
	return parse(t.Kubeconfig)
}

func (c *connection) run(ctx context.Context, f *Fleet, config *rest.Config) {
	pause := backoff(maxReconnectPause)
	for {
		l, err := dial(ctx, f, config, c.target, c.changed)
		if err == nil {
			c.set(l, nil)
			err = l.monitor()
			pause = backoff(maxReconnectPause)
		}
		if ctx.Err() != nil {
			return
		}
		c.set(nil, diagnose(config.Host, err))
		select {
		case <-ctx.Done():
			return
		case <-f.clock.After(pause()):
		}
	}
}

func (c *connection) set(l *link, p *problem) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.link, c.problem = l, p
	c.changed.send()
}

func (c *connection) snapshot() (*link, *problem, []featureState) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.link == nil {
		return nil, c.problem, nil
	}
	states := make([]featureState, len(c.link.features))
	for i, caches := range c.link.features {
		states[i] = *caches.state.Load()
	}
	return c.link, nil, states
}
