package enroll

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/relay"
	"github.com/warren-operator/warren/pkg/internal/workload"
)

// DialOut has the settings of a cluster that connects to the hub. What is nil or empty stays as it was.
type DialOut struct {
	Enabled    *bool
	HubAddress string
	// HTTPSProxy, if it points to an empty text, takes the relay's proxy away.
	HTTPSProxy *string
	// JoinWithin is how long the join token can be used.
	JoinWithin time.Duration
}

// relayPlan is the part of a Plan that only a cluster that dials out has.
type relayPlan struct {
	token  relay.JoinToken
	record relay.Record
	pods   workload.Settings
	// last are applied once the hub knows the token. Plan.InSpoke shows them with the credentials redacted.
	last []client.Object
}

// relayRecord returns the Secret's record, and whether the cluster dials out.
func (r registration) relayRecord() (relay.Record, bool) {
	if !r.hasKubeconfig() {
		return relay.Record{}, false
	}
	return relay.ReadRecord(r.secret)
}

// dialsOut reports whether the cluster is to dial out, and refuses settings that would have no effect.
func (a Addition) dialsOut(existing registration) (bool, error) {
	_, did := existing.relayRecord()
	switch will := ptr.Deref(a.DialOut.Enabled, did); {
	case !will && (a.DialOut.HubAddress != "" || a.DialOut.HTTPSProxy != nil):
		return false, errors.New("--hub-address and --https-proxy need --dial-out")
	case !will:
		return false, nil
	case a.Server != nil || a.TLSServerName != nil || a.CertificateAuthority != nil || a.KeepProxyURL != nil || a.TokenLifetime != nil:
		return false, errors.New("a cluster that dials out takes no --server, --tls-server-name, --certificate-authority, --keep-proxy-url or --token-lifetime: " +
			"its relay knows the API server, and hands over tokens that last an hour")
	case a.Spoke == nil && (a.DialOut.HTTPSProxy != nil || a.AccountNamespace != nil || a.InstallCRDs != nil):
		return false, errors.New("--https-proxy, --service-account-namespace and --install-crds are about the spoke; name it with --context, or set them in its chart")
	}
	return true, nil
}

// planDialOut completes a plan for a cluster that dials out. With no spoke, it plans only the hub's part.
func (a Addition) planDialOut(ctx context.Context, p *Plan) (err error) {
	record, _ := p.existing.relayRecord()
	if record.HubAddress = cmp.Or(a.DialOut.HubAddress, record.HubAddress); record.HubAddress == "" {
		return errors.New("--dial-out needs --hub-address, the HOST:PORT at which the spoke reaches the hub's --relay-bind-address")
	}
	listener, err := p.findListener()
	if err != nil {
		return err
	}
	authority, err := a.Hub.RelayAuthority(ctx)
	if err != nil {
		return err
	}
	p.member = a.member(a.Hub, a.Name, p.existing.member)
	p.relay = &relayPlan{token: relay.NewJoinToken(record.HubAddress, a.Name, authority)}
	record.JoinDigest, record.JoinExpires = relay.Digest(p.relay.token.Secret), time.Now().Add(a.DialOut.JoinWithin).UTC().Truncate(time.Second)
	p.relay.record = record
	if p.relay.pods, err = listener.Pods.In(p.member.Spec); err != nil || a.Spoke == nil {
		return err
	}
	p.access = accessTo(a.Spoke, a.Hub, a.Name, p.existing)
	p.account = p.access.account(p.choices.accountNamespace())
	if err := p.planSpoke(ctx); err != nil {
		return err
	}
	return p.planRelay(ctx, a.DialOut.HTTPSProxy)
}

func (p *Plan) findListener() (relay.Listener, error) {
	failure := p.hub.NotRunning()
	for _, replica := range p.replicas {
		if listener, listens := relay.ListenerOf(replica.Annotations); replica.Alive && listens {
			return listener, nil
		} else if replica.Alive {
			failure = errors.New("the hub does not listen for relays; start it with --relay-bind-address (the chart's relay.enabled)")
		}
	}
	return relay.Listener{}, failure
}

// Invitation is what the spoke's chart needs, for a cluster that was added from the hub alone.
type Invitation struct {
	JoinToken string
	Expires   time.Time
	Image     string
	Spec      v1alpha1.MemberClusterSpec
}

// Invitation reports false unless the plan is for a cluster that dials out, and has no spoke.
func (p *Plan) Invitation() (Invitation, bool) {
	if p.relay == nil || p.access.spoke != nil {
		return Invitation{}, false
	}
	return Invitation{JoinToken: p.relay.token.Encode(), Expires: p.relay.record.JoinExpires, Image: p.relay.pods.Image, Spec: p.member.Spec}, true
}

// fillRelaySecret stores the new join token's digest. A kubeconfig or a relay that works goes on working until the token is used.
func (p *Plan) fillRelaySecret(secret *corev1.Secret) error {
	choices, err := json.Marshal(p.choices)
	if err != nil {
		return err
	}
	secret.Namespace, secret.Name = p.member.Namespace, p.member.Name
	metav1.SetMetaDataLabel(&secret.ObjectMeta, v1alpha1.KubeconfigLabel, "true")
	if p.access.spoke != nil {
		metav1.SetMetaDataAnnotation(&secret.ObjectMeta, choicesAnnotation, string(choices))
		metav1.SetMetaDataAnnotation(&secret.ObjectMeta, accessAnnotation, p.access.annotation())
	}
	return p.relay.record.WriteTo(secret)
}

func (p *Plan) storeJoinToken(ctx context.Context) error {
	if err := p.storeMember(ctx, p.hub); err != nil {
		return err
	}
	secret := cmp.Or(p.existing.secret.DeepCopy(), &corev1.Secret{})
	err := p.fillRelaySecret(secret)
	if err == nil && p.existing.secret == nil {
		err = p.hub.Create(ctx, secret)
	} else if err == nil {
		err = p.hub.Update(ctx, secret)
	}
	if err != nil {
		return fmt.Errorf("storing the join token's hash on the hub: %w", err)
	}
	return nil
}

// applyDialOut is Apply for a cluster that dials out.
func (p *Plan) applyDialOut(ctx context.Context, timeout time.Duration, progress Progress) error {
	if p.access.spoke == nil {
		return p.storeJoinToken(ctx)
	}
	before, err := p.access.list(ctx)
	if err != nil {
		return err
	}
	if err := p.access.grant(ctx, except(p.InSpoke, p.relay.last)); err != nil {
		return err
	}
	progress.Step(p.describeGrant())
	if err := p.storeJoinToken(ctx); err != nil {
		return err
	}
	if err := p.access.grant(ctx, p.relay.last); err != nil {
		return err
	}
	progress.Step(fmt.Sprintf("Deployment %s/%s connects to %s", p.account.Namespace, relay.Name, p.relay.record.HubAddress))
	outdated := except(before, p.InSpoke)
	if timeout == 0 {
		if len(outdated) > 0 {
			progress.Warn(formerCredentialStays)
		}
		return nil
	}

	deadline := time.Now().Add(timeout)
	joined, err := p.awaitJoined(ctx, timeout)
	if err != nil {
		return err
	}
	progress.Step("The relay has joined")
	// The join has replaced the former kubeconfig or key, so there is nothing to go back to if the cluster is not served.
	waiting := *p
	waiting.existing, waiting.address = registration{}, &clientcmdapi.Cluster{Server: "the relay's API server"}
	if err := waiting.awaitServed(ctx, joined, max(time.Until(deadline), time.Second), progress); err != nil {
		return err
	}
	return p.removeOutdated(ctx, outdated, progress)
}

// awaitJoined returns the hub's Secret once the token has been used.
func (p *Plan) awaitJoined(ctx context.Context, timeout time.Duration) (secret *corev1.Secret, err error) {
	err = wait.PollUntilContextTimeout(ctx, pollInterval, timeout, true, func(context.Context) (bool, error) {
		secret = &corev1.Secret{}
		if err := p.hub.Get(ctx, p.hub.Key(p.member.Name), secret); err != nil {
			return false, fmt.Errorf("waiting for the relay: %w", err)
		}
		record, _ := relay.ReadRecord(secret)
		if used := record.Joined() && len(record.JoinDigest) == 0; used || bytes.Equal(record.JoinDigest, p.relay.record.JoinDigest) {
			return used, nil
		}
		return false, fmt.Errorf("something else replaced the join token in the hub's Secret %s, so nothing was revoked", p.hub.Key(p.member.Name))
	})
	if wait.Interrupted(err) {
		return nil, fmt.Errorf("%s is registered, but its relay has not joined: %s\nThe relay keeps trying until the join token expires at %s. Run this command again to finish",
			p.member.Name, p.diagnoseRelay(ctx), p.relay.record.JoinExpires.Format(time.RFC3339))
	}
	return secret, err
}
