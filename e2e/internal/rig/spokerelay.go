package rig

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
)

// The names of a relay's objects in a spoke.
const (
	RelayName      = "warren-relay"
	RelayKeySecret = "warren-relay-key"
)

// Invite registers a cluster that dials out, from the hub alone, and returns its join token.
func (h *Hub) Invite(ctx context.Context, name, hubAddress string, flags ...string) (string, error) {
	outcome, err := h.Cluster.rig.RunWarren(ctx, h.Cluster.KubeconfigPath,
		append([]string{"cluster", "add", name, "--namespace=" + h.Namespace, "--dial-out", "--hub-address=" + hubAddress}, flags...)...)
	if err == nil && outcome.ExitCode != 0 {
		err = errors.New(outcome.Stderr)
	}
	return strings.TrimSpace(outcome.Stdout), err
}

// StoreRelaySettings makes a relay's two Secrets, as the spoke's chart does. The hub's ServiceAccount is in the same namespace.
func (c *Cluster) StoreRelaySettings(ctx context.Context, namespace, joinToken, hubServiceAccount string) error {
	return errors.Join(
		c.Create(ctx, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: RelayKeySecret}}),
		c.Create(ctx, &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: RelayName},
			StringData: map[string]string{"joinToken": joinToken, "serviceAccount": hubServiceAccount},
		}),
	)
}

// SignInAs returns the Account of a ServiceAccount that exists.
func (c *Cluster) SignInAs(ctx context.Context, namespace, name string) (Account, error) {
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(tokenLifetime.Seconds()))}}
	err := c.SubResource("token").Create(ctx, &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}, request)
	return c.account(serviceaccount.MakeUsername(namespace, name), request.Status.Token), err
}

// NewRelayedAdmin makes the ServiceAccount for which a relay in the namespace gets the hub's tokens. It may do anything.
func (c *Cluster) NewRelayedAdmin(ctx context.Context, namespace, name string) (Account, error) {
	if err := c.Create(ctx, &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}); err != nil {
		return Account{}, err
	}
	account := c.account(serviceaccount.MakeUsername(namespace, name), "")
	return account, c.Bind(ctx, account, "cluster-admin")
}

// SpokeRelay is one warren relay process, which stands for a pod.
type SpokeRelay struct {
	process   *process
	healthURL string
}

// StartSpokeRelay starts a relay that reaches its API server as account does, and does not wait for it.
func (c *Cluster) StartSpokeRelay(account Account, namespace string, env ...string) (*SpokeRelay, error) {
	r := c.rig
	health, err := r.reservePort()
	if err != nil {
		return nil, err
	}
	stem := filepath.Join(r.dir, "relay-"+strconv.Itoa(health.Port))
	if err := os.WriteFile(stem+".kubeconfig", account.Kubeconfig(), 0o600); err != nil {
		return nil, err
	}
	process, err := r.start(stem+".log", r.warren, []string{
		"relay", "--kubeconfig=" + stem + ".kubeconfig", "--namespace=" + namespace, "--health-probe-bind-address=" + health.String(),
	}, env)
	return &SpokeRelay{process: process, healthURL: "http://" + health.String() + "/readyz"}, err
}

// AwaitReady waits until the hub has reached the API server through the relay.
func (s *SpokeRelay) AwaitReady(ctx context.Context) error {
	return s.process.awaitHealthy(ctx, http.DefaultClient, s.healthURL)
}

// Ready asks the readiness probe once.
func (s *SpokeRelay) Ready(ctx context.Context) bool {
	_, err := fetch(ctx, http.DefaultClient, s.healthURL)
	return err == nil
}

// Kill sends SIGKILL and waits for the end.
func (s *SpokeRelay) Kill() error { return s.process.kill() }

// CheckRunning fails if the process has ended.
func (s *SpokeRelay) CheckRunning() error {
	if !s.process.running() {
		return fmt.Errorf("a relay has ended:\n%s", s.LogTail())
	}
	return nil
}

// LogTail returns the end of what the process has printed.
func (s *SpokeRelay) LogTail() string { return s.process.logTail() }

// PID is the process's ID.
func (s *SpokeRelay) PID() int { return s.process.cmd.Process.Pid }

// Through returns the variable that has a relay use the Egress, and the name by which a loopback address must then be given.
func (e *Egress) Through(address string) (env, name string) {
	return "HTTPS_PROXY=" + e.url, egressAddress("https://" + address)
}
