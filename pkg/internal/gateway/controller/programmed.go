package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/warren-operator/warren/pkg/internal/conditions"
	"github.com/warren-operator/warren/pkg/internal/failure"
	"github.com/warren-operator/warren/pkg/internal/gateway/proxy/snapshot"
	"github.com/warren-operator/warren/pkg/internal/gateway/translate"
	"github.com/warren-operator/warren/pkg/internal/podreport"
	"github.com/warren-operator/warren/pkg/internal/workload"
)

// podPollPeriod is how often a proxy with no ready pod is diagnosed, since its pods are not watched.
const podPollPeriod = 15 * time.Second

// proxies is the state of a Gateway's proxy pods, from their Deployment and their reports.
// Proxies send no heartbeat, so the Deployment's counts tell which reports are of pods that have gone.
type proxies struct {
	name string
	// ready counts the Deployment's ready pods, and current the reports of the latest listeners.
	ready, current int
	// hasSurplusReports is set if there are more reports than pods.
	hasSurplusReports bool
	// outdated names the pods whose reports are of earlier listeners, or cannot be read.
	outdated []string
	// firstError is the first error that a pod reports.
	firstError string
	// noReadyPod says why no pod is ready.
	noReadyPod string
}

// readProxies takes the digest of the latest listeners. The Deployment and the ConfigMap are nil if they do not exist.
func readProxies(name string, deployment *appsv1.Deployment, configMap *corev1.ConfigMap, listeners string) proxies {
	state := proxies{name: name}
	if deployment != nil {
		state.ready = int(deployment.Status.ReadyReplicas)
	}
	if configMap == nil {
		return state
	}
	// Reports without a heartbeat never expire, so reading them takes no clock and no history.
	reports := new(podreport.Reader[snapshot.Report]).Observe(configMap, time.Time{})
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

// allCurrent reports whether every ready pod serves the latest listeners, so that any other report is of a pod that has gone.
func (s proxies) allCurrent() bool { return s.ready > 0 && s.current >= s.ready }

func isAccepted(result *translate.Result) bool {
	return meta.IsStatusConditionTrue(result.Conditions, string(gatewayv1.GatewayConditionAccepted))
}

// programmed returns the Gateway's Programmed condition. err is from applying the proxy's objects, and counts only if a retry will not mend it.
func programmed(result *translate.Result, state proxies, hasAddress bool, err error) metav1.Condition {
	not := func(reason gatewayv1.GatewayConditionReason, format string, args ...any) metav1.Condition {
		return metav1.Condition{Status: metav1.ConditionFalse, Reason: string(reason), Message: conditions.Shorten(fmt.Sprintf(format, args...))}
	}
	failed, known := errors.AsType[*failure.Error](err)
	switch {
	case !isAccepted(result):
		return not(gatewayv1.GatewayReasonInvalid, "the Gateway is not accepted")
	case known:
		return not(gatewayv1.GatewayConditionReason(failed.Reason), "%v", failed)
	case apierrors.IsForbidden(err), apierrors.IsInvalid(err):
		return not(gatewayv1.GatewayReasonNoResources, "%v", err)
	case len(result.Snapshot.Listeners) == 0:
		return not(gatewayv1.GatewayReasonInvalid, "no listener can be served")
	case !hasAddress:
		return not(gatewayv1.GatewayReasonAddressNotAssigned, "Service %s has no address yet", state.name)
	case state.firstError != "" && !state.allCurrent():
		return not(gatewayv1.GatewayReasonInvalid, "%s", state.firstError)
	case state.ready == 0:
		return not(gatewayv1.GatewayReasonPending, "%s", state.noReadyPod)
	case state.current == 0, len(state.outdated) > 0 && !state.allCurrent():
		return not(gatewayv1.GatewayReasonPending, "not every pod has loaded the listeners yet")
	default:
		return metav1.Condition{Status: metav1.ConditionTrue, Reason: string(gatewayv1.GatewayReasonProgrammed)}
	}
}

// diagnose returns why the proxy has no ready pod, or "" if it has one.
func (r *reconciliation) diagnose(ctx context.Context) string {
	name := proxyName(r.gateway)
	if deployment := existingChild[*appsv1.Deployment](r, name); deployment != nil {
		if deployment.Status.ReadyReplicas > 0 {
			return ""
		}
		r.scope.RequeueAfter(podPollPeriod)
		pods, _ := r.scope.Pods(ctx, deployment) // Without the pods, the diagnosis is only less specific.
		if problem := workload.Diagnose(deployment, pods); problem != nil {
			return problem.Error()
		}
	}
	return fmt.Sprintf("Deployment %s has no ready pod", name)
}

// proxyFault returns why the proxy can take no request, or "" if it can.
func (r *reconciliation) proxyFault() string {
	if name := proxyName(r.gateway); r.noReadyPod == "" && existingChild[*corev1.Service](r, name) == nil {
		return fmt.Sprintf("the Gateway has no Service %s; see its condition Programmed", name)
	}
	return r.noReadyPod
}

// doubtful names the pods that may have died and left their reports. Removing those is safe, since a running pod restores its report.
func (s proxies) doubtful(reports *corev1.ConfigMap) []string {
	switch {
	case !s.allCurrent():
		return nil
	case s.firstError != "" && s.hasSurplusReports:
		// Either the error is from a dead pod, or a dead pod's report is hiding a live pod's error.
		return slices.Sorted(maps.Keys(reports.Data))
	default:
		return s.outdated
	}
}

func (r *reconciliation) dropReports(ctx context.Context, reports *corev1.ConfigMap, state proxies) error {
	pods := state.doubtful(reports)
	if len(pods) == 0 {
		return nil
	}
	reports = reports.DeepCopy()
	for _, pod := range pods {
		delete(reports.Data, pod)
	}
	return r.scope.Client.Update(ctx, reports)
}
