package relays

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/kubeconfig"
	"github.com/warren-operator/warren/pkg/internal/relay"
	"github.com/warren-operator/warren/pkg/internal/version"
	"github.com/warren-operator/warren/pkg/internal/wake"
)

const verifyTimeout = 10 * time.Second

// verify makes one request to the API server through a new pod, and tells the pod when that has worked.
// Only then is the pod ready, so a rollout never trades pods that work for pods that merely connect.
func (l *Listener) verify(ctx context.Context, cluster string, s *session) {
	for failures := 1; !s.verified.Load(); failures++ {
		err := l.tryPod(ctx, cluster, s.route)
		if err == nil {
			s.verified.Store(true)
			return
		}
		log.FromContext(ctx).V(1).Info("Cannot reach the API server through a new relay pod", "error", err.Error())
		if !wake.Sleep(ctx, l.Clock, wake.Backoff(failures, time.Second, verifyTimeout)) {
			return
		}
	}
}

func (l *Listener) tryPod(ctx context.Context, cluster string, pod relay.Route) error {
	ctx, cancel := context.WithTimeout(ctx, verifyTimeout)
	defer cancel()
	known, found := l.directory.get(cluster)
	if !found {
		return relay.ErrUnknown
	}
	config, err := kubeconfig.Parse(known.secret.Data[v1alpha1.KubeconfigKey], kubeconfig.Policy{})
	if err != nil {
		return err
	}
	config.UserAgent, config.NextProtos = version.UserAgent(), []string{"http/1.1"}
	pod.Configure(config, l.Clock)
	transport, err := rest.TransportFor(config)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, config.Host+"/version", http.NoBody)
	if err != nil {
		return err
	}
	request.Close = true
	response, err := transport.RoundTrip(request)
	if err != nil {
		return err
	}
	_ = response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("the API server answered HTTP %d", response.StatusCode)
	}
	_, err = pod.Call(ctx, relay.OpVerified)
	return err
}
