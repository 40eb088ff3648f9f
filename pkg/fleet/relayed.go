package fleet

import (
	"errors"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/client-go/rest"

	"github.com/warren-operator/warren/pkg/internal/relay"
)

// relayOf returns the record of a cluster that dials out, or nil.
func relayOf(secret *corev1.Secret) *relay.Record {
	if record, dialsOut := relay.DialsOut(secret); dialsOut {
		return &record
	}
	return nil
}

// restConfigFor parses a cluster's kubeconfig, and sends the requests through the cluster's relay if it dials out.
func (f *Fleet) restConfigFor(config connectionConfig) (*rest.Config, error) {
	restConfig, err := f.options.ParseKubeconfig(config.Kubeconfig)
	switch {
	case err != nil || config.Relayed == "":
	case f.options.Relay == nil:
		return nil, errors.New("the cluster dials out, but the hub does not listen for relays; start it with --relay-bind-address")
	default:
		f.options.Relay(config.Relayed, restConfig)
	}
	return restConfig, err
}

// isOwnRelay reports whether a write is to the Deployment that the connection runs through, whose namespace need not be served.
func (c *connection) isOwnRelay(target *request.RequestInfo) bool {
	return c.relayed && target.Resource == "deployments" && target.Name == relay.Name
}

// relayFailureIn returns the part of an error that is about a relay, or nil.
func relayFailureIn(err error) error {
	if failure, ok := errors.AsType[relay.FailureError](err); ok {
		return failure
	}
	if errors.Is(err, relay.ErrAbsent) {
		return relay.ErrAbsent
	}
	return nil
}
