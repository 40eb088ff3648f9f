package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/warren-operator/warren/e2e/internal/rig"
	ngrokv1alpha1 "github.com/warren-operator/warren/pkg/apis/ngrok/v1alpha1"
)

// agentAllowance is how much worse than the bare SDK the agent may be.
const agentAllowance = 0.10

var agentScenarios = []scenario{{
	name: "agent-traffic",
	method: "the agent and, as Stock, ngrok's SDK with its own Forward each run as a process between the simulated edge and one echo server, all on loopback. " +
		"They take turns, and each figure is a median. Added latency is over talking to the echo server directly, so it includes the edge.",
	run: func(ctx context.Context, b *bench) error { return b.withAgent(ctx, b.compareForwarding) },
}, {
	name:   "agent-memory",
	method: "one agent replica, left idle after a connection to each of its endpoints.",
	run:    func(ctx context.Context, b *bench) error { return b.withAgent(ctx, b.weighAgent) },
}}

// agentBed is one agent with no hub, and an echo server for it to forward to.
type agentBed struct {
	*rig.AgentSite
	agent *rig.Agent
	echo  string
}

func (b *bench) withAgent(ctx context.Context, experiment func(context.Context, agentBed) error) (err error) {
	server := b.spokeServers[0]
	if err := server.CreateNamespace(ctx, b.scenario); err != nil {
		return err
	}
	site, err := server.NewAgentSite(ctx, b.scenario)
	if err != nil {
		return err
	}
	echo, err := startAgentEcho()
	if err != nil {
		return err
	}
	defer echo.Close()
	agent, err := site.Start(ctx, rig.AgentOptions{Replica: "agent"})
	if err != nil {
		return err
	}
	defer func() {
		// A later hub that serves the whole cluster must not find them.
		err = errors.Join(err, agent.Kill(), site.Clear(ctx))
	}()
	return experiment(ctx, agentBed{site, agent, echo.Addr().String()})
}

// publish reserves an address, has serve put it online, and returns the way to it once it echoes.
func (bed agentBed) publish(ctx context.Context, serve func(url string) error) (echoPath, error) {
	address, err := bed.Ngrok.Account.Reserve("", "")
	if err != nil {
		return "", err
	}
	url := "tcp://" + address.Addr
	door, err := bed.Ngrok.Addr(url)
	if err := errors.Join(err, serve(url)); err != nil {
		return "", err
	}
	return echoPath(door), await(ctx, func() error {
		_, err := timeFirstByte(ctx, echoPath(door))
		return err
	})
}

func (bed agentBed) publishByAgent(ctx context.Context, name string) (echoPath, error) {
	return bed.publish(ctx, func(url string) error {
		_, err := bed.Admit(ctx, name, ngrokv1alpha1.Admission{URL: url, Upstream: ngrokv1alpha1.Upstream{URL: "tcp://" + bed.echo}})
		return err
	})
}

func (b *bench) compareForwarding(ctx context.Context, bed agentBed) (err error) {
	ours, err := bed.publishByAgent(ctx, "echo")
	if err != nil {
		return err
	}
	kill := func() error { return nil }
	defer func() { err = errors.Join(err, kill()) }()
	bare, err := bed.publish(ctx, func(url string) error {
		stop, err := bed.StartBeside(ctx, "./e2e/bench/forwarder", url, "tcp://"+bed.echo)
		if err == nil {
			kill = stop
		}
		return err
	})
	if err != nil {
		return err
	}

	transfers, paths := max(3, b.sizes.samples/100), []echoPath{bare, ours, echoPath(bed.echo)}
	for _, streams := range []int{1, 16} {
		const total = 64 << 20
		took, err := takeTurns(ctx, transfers, paths[:2], func(ctx context.Context, p echoPath) (time.Duration, error) {
			return timeTransfer(ctx, p, streams, total/streams)
		})
		if err != nil {
			return err
		}
		rate := func(d time.Duration) float64 { return total / d.Seconds() / (1 << 20) }
		b.report.add(row{
			work:  fmt.Sprintf("Agent: throughput each way, connections: %d", streams),
			stock: fmt.Sprintf("%.0f MiB/s", rate(took[0])), warren: fmt.Sprintf("%.0f MiB/s", rate(took[1])),
			target: "within 10%", verdict: metIf(rate(took[1]) >= rate(took[0])*(1-agentAllowance)),
		})
	}
	for _, latency := range []struct {
		work    string
		measure func(context.Context, echoPath) (time.Duration, error)
	}{{"a round trip", timeRoundTrip}, {"a new connection's first byte", timeFirstByte}} {
		took, err := takeTurns(ctx, b.sizes.samples, paths, latency.measure)
		if err != nil {
			return err
		}
		theirs, added := took[0]-took[2], took[1]-took[2]
		b.report.add(row{
			work:  "Agent: latency added to " + latency.work,
			stock: fmt.Sprint(theirs.Microseconds(), " µs"), warren: fmt.Sprint(added.Microseconds(), " µs"),
			target: "within 10%", verdict: metIf(float64(added) <= float64(theirs)*(1+agentAllowance)),
		})
	}
	return nil
}

// takeTurns returns each path's median. Who goes first rotates, so that drift favours none.
func takeTurns(ctx context.Context, rounds int, paths []echoPath, measure func(context.Context, echoPath) (time.Duration, error)) ([]time.Duration, error) {
	samples := make([]waits, len(paths))
	for round := range rounds {
		for turn := range paths {
			i := (round + turn) % len(paths)
			took, err := measure(ctx, paths[i])
			if err != nil {
				return nil, err
			}
			samples[i] = append(samples[i], took)
		}
	}
	medians := make([]time.Duration, len(paths))
	for i := range paths {
		medians[i] = samples[i].percentile(50)
	}
	return medians, nil
}

func (b *bench) weighAgent(ctx context.Context, bed agentBed) error {
	published := 0
	for _, endpoints := range []int{max(1, b.sizes.fewObjects/10), b.sizes.fewObjects} {
		for ; published < endpoints; published++ {
			if _, err := bed.publishByAgent(ctx, fmt.Sprint("echo-", published)); err != nil {
				return err
			}
		}
		if err := observe(ctx, idleWindow); err != nil {
			return err
		}
		metrics, err := bed.agent.Metrics(ctx)
		if err != nil {
			return err
		}
		resident := metrics.Select("process_resident_memory_bytes", nil)
		if len(resident) == 0 {
			return errors.New("the agent does not report its memory")
		}
		b.report.add(row{
			work:   fmt.Sprintf("Agent: resident memory with %d endpoints", endpoints),
			warren: (mebibytes(resident.Total()) / (1 << 20)).String(),
		})
	}
	return nil
}
