package fleetgateway

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/hub/account"
	"github.com/warren-operator/warren/pkg/internal/reconcile"
)

// maxFound bounds the records that a spoke can cause in its MemberCluster by imitating proxies.
const maxFound = 8

// gatewayOfSnapshot names the FleetGateway whose snapshot a Secret looks like. Every proxy has one, since it is written first.
func gatewayOfSnapshot(secret client.Object) string {
	name := secret.GetAnnotations()[v1alpha1.FleetGatewayAnnotation]
	isName := len(name) <= validation.DNS1123LabelMaxLength && len(validation.IsDNS1123Subdomain(name)) == 0
	if !isName || secret.GetDeletionTimestamp() != nil || secret.GetName() != ownerOf(v1alpha1.InstalledGateway{Name: name}).ProxyName() {
		return ""
	}
	return name
}

func toGatewayOfSnapshot(_ context.Context, _ client.Reader, secret client.Object) []types.NamespacedName {
	if name := gatewayOfSnapshot(secret); name != "" {
		return []types.NamespacedName{{Name: name}}
	}
	return nil
}

// findProxy returns the namespace of a proxy that the hub has no record of, or "".
func (r *reconciliation) findProxy(ctx context.Context, children []client.Object) (string, error) {
	others := slices.DeleteFunc(slices.Clone(r.cachedMember(ctx).Status.FleetGateways), func(g v1alpha1.InstalledGateway) bool {
		return g.Namespace == "" || account.IsInstalled(&g)
	})
	if len(others) >= maxFound {
		return "", nil
	}
	found := ""
	for _, child := range children {
		if _, isSecret := child.(*corev1.Secret); !isSecret || gatewayOfSnapshot(child) != r.name || !r.scope.Owns(child) {
			continue
		}
		// Under any other policy, a proxy is left behind on purpose.
		policy, err := r.scope.PolicyOf(ctx, &metav1.ObjectMeta{Namespace: child.GetNamespace()})
		if err != nil {
			return "", err
		}
		isWanted := r.gateway != nil && r.gateway.Spec.Namespace == child.GetNamespace()
		if policy == reconcile.Manage && (found == "" || isWanted) {
			found = child.GetNamespace()
		}
	}
	return found, nil
}
