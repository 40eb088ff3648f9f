package main

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	mcmanager "sigs.k8s.io/multicluster-runtime/pkg/manager"
	mcreconcile "sigs.k8s.io/multicluster-runtime/pkg/reconcile"
	secretsstorev1 "sigs.k8s.io/secrets-store-csi-driver/apis/v1"
)

// syncPeriod is Warren's default.
const syncPeriod = 10 * time.Minute

// placeholders keeps a Deployment mounting each annotated SecretProviderClass,
// and rolls it when the class changes.
type placeholders struct {
	clusters mcmanager.Manager
}

func (p placeholders) Reconcile(ctx context.Context, request mcreconcile.Request) (ctrl.Result, error) {
	cluster, err := p.clusters.GetCluster(ctx, request.ClusterName)
	if err != nil {
		return ctrl.Result{}, err
	}
	class := &secretsstorev1.SecretProviderClass{}
	if err := cluster.GetClient().Get(ctx, request.NamespacedName, class); err != nil || class.Annotations["warren.dev/placeholder"] != "true" {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	spec, err := json.Marshal(class.Spec)
	if err != nil {
		return ctrl.Result{}, err
	}
	deployment := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: class.Namespace, Name: class.Name}}
	if _, err := ctrl.CreateOrUpdate(ctx, cluster.GetClient(), deployment, func() error {
		if deployment.CreationTimestamp.IsZero() {
			deployment.Spec = mounting(class.Name)
		}
		metav1.SetMetaDataAnnotation(&deployment.Spec.Template.ObjectMeta, "warren.dev/class-digest", fmt.Sprintf("%x", sha256.Sum256(spec)))
		return ctrl.SetControllerReference(class, deployment, cluster.GetScheme())
	}); err != nil {
		return ctrl.Result{}, err
	}
	return ctrl.Result{RequeueAfter: syncPeriod}, nil
}

func mounting(class string) appsv1.DeploymentSpec {
	const volume = "secrets"
	selector := labels.Set{"warren.dev/placeholder-for": class}
	return appsv1.DeploymentSpec{
		Selector: &metav1.LabelSelector{MatchLabels: selector},
		Template: corev1.PodTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{Labels: selector},
			Spec: corev1.PodSpec{
				Containers: []corev1.Container{{
					Name:         "placeholder",
					Image:        "registry.k8s.io/pause:3.10",
					VolumeMounts: []corev1.VolumeMount{{Name: volume, MountPath: "/mnt/secrets", ReadOnly: true}},
				}},
				Volumes: []corev1.Volume{{Name: volume, VolumeSource: corev1.VolumeSource{CSI: &corev1.CSIVolumeSource{
					Driver:           "secrets-store.csi.k8s.io",
					ReadOnly:         new(true),
					VolumeAttributes: map[string]string{"secretProviderClass": class},
				}}}},
			},
		},
	}
}
