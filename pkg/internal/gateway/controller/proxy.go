package controller

import (
	"context"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"github.com/warren-operator/warren/pkg/internal/gateway/dataplane"
	"github.com/warren-operator/warren/pkg/internal/gateway/proxy/snapshot"
	"github.com/warren-operator/warren/pkg/internal/gateway/translate"
)

// routesAnnotation counts the routes in a snapshot.
const routesAnnotation = "warren.dev/routes"

// storeSnapshot writes the Secret from which the proxy reads its configuration.
func (r *reconciliation) storeSnapshot(ctx context.Context, s *snapshot.Snapshot, stored []byte) error {
	secret := r.proxy.SnapshotSecret(slices.Clone(stored)) // A write decodes its reply into the Secret.
	secret.Annotations[routesAnnotation] = strconv.Itoa(len(s.Routes))
	// Routes that disappear because their CRD is being deleted must keep serving.
	if last := dataplane.Child[*corev1.Secret](r.proxy, secret.Name); last != nil {
		if before, _ := strconv.Atoi(last.Annotations[routesAnnotation]); before > len(s.Routes) {
			if err := r.scope.ConfirmDeletion(ctx, httpRouteCRD, grpcRouteCRD); err != nil {
				return err
			}
		}
	}
	r.memory.wantedSnapshot.Store(&stored)
	return r.proxy.Apply(ctx, secret)
}

// applyProxy applies the proxy's permissions, its Deployment and its Service.
func (r *reconciliation) applyProxy(ctx context.Context, result *translate.Result) error {
	pods := dataplane.PodSpec{Replicas: result.Parameters.Replicas, OTLPEndpoint: result.Parameters.OTLPEndpoint}
	return r.proxy.ApplyWorkload(ctx, pods, func() error { return r.applyService(ctx, result) })
}
