package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/common/model"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-operator/warren/e2e/internal/rig"
	warrenv1alpha1 "github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
)

const (
	firstByteTarget    = 2 * time.Second
	callsPerService    = 2
	callsAfterRestart  = 10
	servicesPerCluster = 10
	// ngrokBreather lets the budget refill, so that each Service is timed by itself.
	ngrokBreather = 1500 * time.Millisecond
)

var ngrokScenarios = []scenario{{
	name: "ngrok-first-byte",
	method: "one replica, and an agent that is already running. Each Service is timed from its creation until a byte has crossed the simulated edge " +
		"and the agent both ways. They are made one at a time, within the budget.",
	run: func(ctx context.Context, b *bench) error { return b.withFleet(ctx, warren{}, b.timeServices) },
}, {
	name: "ngrok-calls",
	method: "one replica and one account, against a simulator that enforces ngrok's rate limit. All Services are made at once, and count as done " +
		"when only an agent is missing. The replica is then restarted, and calls are counted until it has been over every Service and 5 s more.",
	run: func(ctx context.Context, b *bench) error { return b.withFleet(ctx, warren{}, b.countNgrokCalls) },
}}

func (f *fleet) establishNgrok(ctx context.Context, spokes int) error {
	name := metav1.ObjectMeta{Name: "ngrok"}
	return errors.Join(
		f.hubClient().Create(ctx, &corev1.Secret{ObjectMeta: name, StringData: map[string]string{"NGROK_API_KEY": f.hub.Ngrok.Account.APIKey}}),
		f.hubClient().Create(ctx, &warrenv1alpha1.ProviderAccount{ObjectMeta: name, Spec: warrenv1alpha1.ProviderAccountSpec{
			Provider: warrenv1alpha1.ProviderNgrok, SecretRef: warrenv1alpha1.SecretReference{Name: name.Name}, Grants: []warrenv1alpha1.Grant{{}},
		}}),
		f.establish(ctx, 1, spokes),
	)
}

func (s *spoke) ngrokService(i int) *corev1.Service {
	return &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: s.namespace, Name: fmt.Sprint("service-", i)}, Spec: corev1.ServiceSpec{
		Type: corev1.ServiceTypeLoadBalancer, LoadBalancerClass: new("ngrok"), AllocateLoadBalancerNodePorts: new(false), Ports: []corev1.ServicePort{{Port: 80}},
	}}
}

func (b *bench) timeServices(ctx context.Context, f *fleet) (err error) {
	if err := f.establishNgrok(ctx, 1); err != nil {
		return err
	}
	s := f.spokes[0]
	view, err := s.server.Watch(ctx, inNamespace(s.namespace))
	if err != nil {
		return err
	}
	echo, err := startAgentEcho()
	if err != nil {
		return err
	}
	defer echo.Close()
	agent, err := f.startAgent(ctx, s, view, echo.Addr().String())
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, agent.Kill()) }()

	took := make(waits, b.tenScaled())
	for i := range took {
		if err := observe(ctx, ngrokBreather); err != nil {
			return err
		}
		service, started := s.ngrokService(i+1), time.Now()
		if err := errors.Join(s.server.Create(ctx, service), f.awaitFirstByte(ctx, view, service)); err != nil {
			return err
		}
		took[i] = time.Since(started)
	}
	b.report.add(row{
		work:   fmt.Sprintf("From creating an ngrok Service to its first byte, median and worst of %d", len(took)),
		warren: inSeconds(took.percentile(50)) + ", " + inSeconds(took.longest()),
		target: "at most " + inSeconds(firstByteTarget), verdict: metIf(took.longest() <= firstByteTarget),
	})
	return nil
}

// startAgent makes a first Service, and runs the agent that Warren makes for it.
func (f *fleet) startAgent(ctx context.Context, s *spoke, view cache.Cache, backend string) (*rig.Agent, error) {
	first := s.ngrokService(0)
	if err := s.server.Create(ctx, first); err != nil {
		return nil, err
	}
	var agents appsv1.DeploymentList
	if err := await(ctx, func() error {
		if err := view.List(ctx, &agents); err != nil || len(agents.Items) > 0 {
			return err
		}
		return errors.New("the agent has no Deployment")
	}); err != nil {
		return nil, err
	}
	agent, err := s.server.StartAgent(ctx, f.hub.Ngrok, rig.AgentOptions{
		Namespace: s.namespace, Name: agents.Items[0].Name, Replica: "agent", Flags: []string{"--connect-to=*.svc.cluster.local=" + backend},
	})
	if err != nil {
		return nil, err
	}
	return agent, f.awaitFirstByte(ctx, view, first)
}

// awaitFirstByte learns the address as a user would, from the Service's status.
func (f *fleet) awaitFirstByte(ctx context.Context, view cache.Cache, service *corev1.Service) error {
	return await(ctx, func() error {
		if err := view.Get(ctx, client.ObjectKeyFromObject(service), service); err != nil || len(service.Status.LoadBalancer.Ingress) == 0 {
			return errors.Join(err, fmt.Errorf("%s has no address: %v", service.Name, service.Status.Conditions))
		}
		ingress := service.Status.LoadBalancer.Ingress[0]
		door, err := f.hub.Ngrok.Addr("tcp://" + net.JoinHostPort(ingress.Hostname, fmt.Sprint(ingress.Ports[0].Port)))
		if err != nil {
			return err
		}
		return echoPath(door).use(ctx, echoOneByte)
	})
}

func (b *bench) countNgrokCalls(ctx context.Context, f *fleet) error {
	if err := f.establishNgrok(ctx, b.tenScaled()); err != nil {
		return err
	}
	count, started := servicesPerCluster*len(f.spokes), time.Now()
	if err := inParallel(ctx, count, func(ctx context.Context, i int) error {
		s := f.spokes[i%len(f.spokes)]
		return s.server.Create(ctx, s.ngrokService(i))
	}); err != nil {
		return err
	}
	for _, s := range f.spokes {
		if err := s.awaitOnlyAgentMissing(ctx); err != nil {
			return err
		}
	}
	took, calls := time.Since(started), f.hub.Ngrok.Calls()
	if err := f.restartAndRevisit(ctx, count); err != nil {
		return err
	}

	all, limited := f.hub.Ngrok.Calls(), 0
	for _, call := range all {
		if call.Status == http.StatusTooManyRequests {
			limited++
		}
	}
	work, again := fmt.Sprintf("%d ngrok Services over %d clusters", count, len(f.spokes)), len(all)-len(calls)
	b.report.add(
		row{
			work: work + ": calls for each, and replies of 429", warren: fmt.Sprintf("%.2f, %d", float64(len(calls))/float64(count), limited),
			target: fmt.Sprintf("at most %d, none", callsPerService), verdict: metIf(len(calls) <= callsPerService*count && limited == 0),
		},
		row{work: work + ": time until all are admitted", warren: inSeconds(took)},
		row{work: work + ": calls after a restart", warren: fmt.Sprint(again), target: fmt.Sprint("at most ", callsAfterRestart), verdict: metIf(again <= callsAfterRestart)},
	)
	return nil
}

func (s *spoke) awaitOnlyAgentMissing(ctx context.Context) error {
	view, err := s.server.Watch(ctx, inNamespace(s.namespace))
	if err != nil {
		return err
	}
	return await(ctx, func() error {
		var all corev1.ServiceList
		if err := view.List(ctx, &all, client.UnsafeDisableDeepCopy); err != nil || len(all.Items) < servicesPerCluster {
			return errors.Join(err, errors.New("some Services are missing"))
		}
		for _, service := range all.Items {
			if ready := meta.FindStatusCondition(service.Status.Conditions, warrenv1alpha1.ConditionReady); ready == nil || ready.Reason != "WaitingForAgent" {
				return fmt.Errorf("%s in %s has %v", service.Name, s.name, ready)
			}
		}
		return nil
	})
}

func (f *fleet) restartAndRevisit(ctx context.Context, services int) error {
	for name := range f.replicas {
		if err := f.terminate(ctx, name); err != nil {
			return err
		}
	}
	if err := f.establish(ctx, 1, 0); err != nil {
		return err
	}
	for _, controller := range []model.LabelValue{"serviceendpoint", "agentendpoint"} {
		if err := rig.Await(ctx, func(ctx context.Context) error {
			metrics, err := f.hub.SecureMetrics(ctx, f.hub.RunningReplicas()[0])
			if seen := metrics.Select("warren_reconciles_total", model.LabelSet{"controller": controller, "outcome": "waiting"}).Total(); err == nil && seen < services {
				err = fmt.Errorf("%s has been over %d of %d", controller, seen, services)
			}
			return err
		}); err != nil {
			return err
		}
	}
	return observe(ctx, 5*time.Second)
}

// tenScaled is the number of samples, or of clusters.
func (b *bench) tenScaled() int { return max(2, int(10*b.sizes.scale)) }
