package dataplane

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/warren-operator/warren/pkg/internal/gateway/proxy/snapshot"
	"github.com/warren-operator/warren/pkg/internal/podreport"
	"github.com/warren-operator/warren/pkg/internal/workload"
)

// podPollPeriod is how often a proxy with no ready pod is diagnosed, since its pods are not watched.
const podPollPeriod = 15 * time.Second

// Pods is the state of a proxy's pods, from their Deployment and their reports.
// Proxies send no heartbeat, so the Deployment's counts tell which reports are of pods that have gone.
type Pods struct {
	// ready counts the Deployment's ready pods, and current the reports of the latest listeners.
	ready, current int
	// hasSurplusReports is set if there are more reports than pods.
	hasSurplusReports bool
	// outdated names the pods whose reports are of earlier listeners, or cannot be read.
	outdated []string
	// firstError is the first error that a pod reports.
	firstError string
	reports    *corev1.ConfigMap
}

// Pods compares the pods' reports with a snapshot.
func (p *Proxy) Pods(latest *snapshot.Snapshot) Pods {
	name := p.ProxyName()
	return ReadPods(Child[*appsv1.Deployment](p, name), Child[*corev1.ConfigMap](p, name), latest.ListenersDigest())
}

// ReadPods takes the digest of the latest listeners. The Deployment and the ConfigMap are nil if they do not exist.
func ReadPods(deployment *appsv1.Deployment, configMap *corev1.ConfigMap, listeners string) Pods {
	state := Pods{reports: configMap}
	if deployment != nil {
		state.ready = int(deployment.Status.ReadyReplicas)
	}
	if configMap == nil {
		return state
	}
	reports := readReports(configMap)
	state.hasSurplusReports = deployment != nil && len(configMap.Data) > int(deployment.Status.Replicas)
	state.outdated = reports.Dead
	for i, report := range reports.Live {
		switch pod := reports.LivePods[i]; {
		case report.Error != "":
			state.firstError = cmp.Or(state.firstError, fmt.Sprintf("pod %s: %s", pod, report.Error))
		case report.Listeners == listeners:
			state.current++
		default:
			state.outdated = append(state.outdated, pod)
		}
	}
	return state
}

// readReports takes no clock and no history, since reports without a heartbeat never expire.
func readReports(configMap *corev1.ConfigMap) podreport.Reports[snapshot.Report] {
	return new(podreport.Reader[snapshot.Report]).Observe(configMap, time.Time{})
}

// allCurrent reports whether every ready pod serves the latest listeners, so that any other report is of a pod that has gone.
func (s Pods) allCurrent() bool { return s.ready > 0 && s.current >= s.ready }

// AnyReady reports whether the Deployment has a ready pod.
func (s Pods) AnyReady() bool { return s.ready > 0 }

// Behind reports whether a pod has yet to load the latest listeners.
func (s Pods) Behind() bool { return s.current == 0 || (len(s.outdated) > 0 && !s.allCurrent()) }

// Refusal returns why a pod that may be running does not serve the latest snapshot, or "".
func (s Pods) Refusal() string {
	if s.allCurrent() {
		return ""
	}
	return s.firstError
}

// Doubtful names the pods that may have died and left their reports. Removing those is safe, since a running pod restores its report.
func (s Pods) Doubtful() []string {
	switch {
	case !s.allCurrent():
		return nil
	case s.firstError != "" && s.hasSurplusReports:
		// Either the error is from a dead pod, or a dead pod's report is hiding a live pod's error.
		return slices.Sorted(maps.Keys(s.reports.Data))
	default:
		return s.outdated
	}
}

// DropReports removes the reports of the Doubtful pods.
func (p *Proxy) DropReports(ctx context.Context, state Pods) error {
	pods := state.Doubtful()
	if len(pods) == 0 {
		return nil
	}
	reports := state.reports.DeepCopy()
	for _, pod := range pods {
		delete(reports.Data, pod)
	}
	return p.scope.Client.Update(ctx, reports)
}

// Outdated returns the error of a pod whose release lacks a feature that the snapshot uses, or "". Such a
// pod may serve an earlier snapshot, without the checks that have been asked for since.
func (p *Proxy) Outdated() string {
	configMap := Child[*corev1.ConfigMap](p, p.ProxyName())
	if configMap == nil {
		return ""
	}
	reports := readReports(configMap)
	if i := slices.IndexFunc(reports.Live, snapshot.Report.NeedsUpgrade); i >= 0 {
		return fmt.Sprintf("pod %s needs a newer image: %s", reports.LivePods[i], reports.Live[i].Error)
	}
	return ""
}

// Diagnose returns why the proxy has no ready pod, or "" if it has one.
func (p *Proxy) Diagnose(ctx context.Context) string {
	name := p.ProxyName()
	if deployment := Child[*appsv1.Deployment](p, name); deployment != nil {
		if deployment.Status.ReadyReplicas > 0 {
			return ""
		}
		p.scope.RequeueAfter(podPollPeriod)
		pods, _ := p.scope.Pods(ctx, deployment) // Without the pods, the diagnosis is only less specific.
		if problem := workload.Diagnose(deployment, pods); problem != nil {
			return problem.Error()
		}
	}
	return fmt.Sprintf("Deployment %s has no ready pod", name)
}
