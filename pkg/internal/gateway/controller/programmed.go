package controller

import (
	"cmp"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/warren-operator/warren/pkg/internal/conditions"
	"github.com/warren-operator/warren/pkg/internal/failure"
	"github.com/warren-operator/warren/pkg/internal/gateway/dataplane"
	"github.com/warren-operator/warren/pkg/internal/gateway/translate"
)

// proxyState is what the condition Programmed says of a Gateway's proxy.
type proxyState struct {
	dataplane.Pods

	name string
	// noReadyPod says why no pod is ready.
	noReadyPod string
}

func isAccepted(result *translate.Result) bool {
	return meta.IsStatusConditionTrue(result.Conditions, string(gatewayv1.GatewayConditionAccepted))
}

// programmed returns the Gateway's Programmed condition. err is from applying the proxy's objects, and counts only if a retry will not mend it.
func programmed(result *translate.Result, state proxyState, hasAddress bool, err error) metav1.Condition {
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
	case state.Refusal() != "":
		return not(gatewayv1.GatewayReasonInvalid, "%s", state.Refusal())
	case !state.AnyReady():
		return not(gatewayv1.GatewayReasonPending, "%s", state.noReadyPod)
	case state.Behind():
		return not(gatewayv1.GatewayReasonPending, "not every pod has loaded the listeners yet")
	default:
		return metav1.Condition{Status: metav1.ConditionTrue, Reason: string(gatewayv1.GatewayReasonProgrammed)}
	}
}

// proxyFault returns why the proxy cannot serve its routes, or "" if it can.
func (r *reconciliation) proxyFault() string {
	if r.noReadyPod == "" && r.service() == nil {
		return fmt.Sprintf("the Gateway has no Service %s; see its condition Programmed", r.proxy.ProxyName())
	}
	return cmp.Or(r.noReadyPod, r.proxy.Outdated())
}
