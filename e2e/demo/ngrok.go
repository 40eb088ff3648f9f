package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-operator/warren/e2e/internal/rig"
)

// exposeService ends with a request that passes the simulated edge and a real agent.
func (d *demo) exposeService(ctx context.Context) error {
	if err := d.applyToSpoke(ctx, d.west, "spoke/ngrok-service.yaml"); err != nil {
		return err
	}
	agent, err := d.runAgent(ctx)
	if err != nil {
		return err
	}
	var service corev1.Service
	if err := await(ctx, d.west, serviceName, &service, func() error { return checkReady(service.Status.Conditions) }); err != nil {
		return err
	}
	ingress, tokens := service.Status.LoadBalancer.Ingress, d.hub.Ngrok.Account.Credentials()
	if len(ingress) == 0 || len(tokens) != 1 {
		return fmt.Errorf("expected an address and one authtoken, but found %v and %d", ingress, len(tokens))
	}
	address := net.JoinHostPort(ingress[0].Hostname, fmt.Sprint(ingress[0].Ports[0].Port))
	table(
		row{"Service " + service.Name, "Ready at " + address},
		row{"Deployment " + agent, "holds an authtoken that may only " + strings.Join(tokens[0].ACL, ", ")},
	)

	heading("Sending GET http://" + address + "/ through the edge and the agent")
	reply, err := d.fetchThroughEdge(ctx, address)
	if err == nil {
		note(reply)
	}
	return err
}

// runAgent plays the kubelet and the Service's pod, and returns the name of the agent's Deployment.
func (d *demo) runAgent(ctx context.Context) (name string, _ error) {
	if err := rig.Await(ctx, func(ctx context.Context) error {
		var agents appsv1.DeploymentList
		if err := d.west.List(ctx, &agents, client.InNamespace(metav1.NamespaceDefault), client.HasLabels{"warren.dev/agent"}); err != nil || len(agents.Items) == 0 {
			return errors.Join(err, errors.New("the agent has no Deployment"))
		}
		name = agents.Items[0].Name
		return nil
	}); err != nil || d.agent != nil {
		return name, err
	}
	listener, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return "", err
	}
	backend := &http.Server{ReadHeaderTimeout: rig.Patience, Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, "Hello from the backend in "+d.west.Name+".")
	})}
	context.AfterFunc(ctx, func() { _ = backend.Close() })
	go func() { _ = backend.Serve(listener) }()
	d.agent, err = d.west.StartAgent(ctx, d.hub.Ngrok, rig.AgentOptions{
		Namespace: metav1.NamespaceDefault, Name: name, Replica: "agent-0",
		Flags: []string{"--connect-to=*.svc.cluster.local=" + listener.Addr().String()},
	})
	return name, err
}

func (d *demo) fetchThroughEdge(ctx context.Context, address string) (string, error) {
	viaEdge := &http.Client{Timeout: rig.Patience, Transport: &http.Transport{
		DisableKeepAlives: true,
		DialContext: func(ctx context.Context, _, address string) (net.Conn, error) {
			return d.hub.Ngrok.Dial(ctx, "tcp://"+address)
		},
	}}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+address, http.NoBody)
	if err != nil {
		return "", err
	}
	response, err := viaEdge.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return response.Status + ": " + string(body), err
}
