package tunnel

import (
	"cmp"
	"path"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	cloudflareapi "github.com/warren-operator/warren/pkg/internal/cloudflare/api"
	"github.com/warren-operator/warren/pkg/internal/cloudflare/routing"
	"github.com/warren-operator/warren/pkg/internal/failure"
	"github.com/warren-operator/warren/pkg/internal/hostname"
	"github.com/warren-operator/warren/pkg/internal/workload"
)

// unservable returns the error for a rule on an existing tunnel that works only on the machine for which someone wrote it.
func unservable(rule cloudflareapi.Rule, needs string) error {
	return failure.Stalled("RuleNotServable", "the tunnel's rule for %s needs %s, which a pod does not have, and Cloudflare may send its requests to any connector; "+
		"use a tunnel of its own for this cluster, change that rule at Cloudflare, or provide for it in spec.deployPatch", routing.RequestsOf(rule), needs)
}

// checkServable returns an error for one of other people's rules that a Deployment's pods could not serve, the worst first.
// rejectsConfig says that cloudflared rejects the whole configuration because of that rule.
func checkServable(synced *routing.SyncResult, deployment *appsv1.Deployment, pool map[string][]byte) (rejectsConfig bool, err error) {
	if ptr.Deref(deployment.Spec.Replicas, 1) == 0 {
		return false, nil
	}
	pod := deployment.Spec.Template.Spec
	for _, rule := range synced.ForeignRules {
		scheme, socket, _ := strings.Cut(rule.Service, ":")
		isSocket := scheme == "unix" || scheme == "unix+tls"
		readsCAs := isSocket || slices.Contains([]string{"http", "https", "ws", "wss"}, scheme)
		switch file := cmp.Or(rule.Origin.CAPool, synced.Config.Origin.CAPool); {
		case readsCAs && file != "" && !hasFile(pod, pool, file):
			return true, unservable(rule, "the file "+file)
		case err != nil:
		case isSocket && !hasFile(pod, pool, socket):
			err = unservable(rule, "the socket "+socket)
		case hostname.IsLoopbackURL(rule.Service) && !pod.HostNetwork && len(pod.Containers)+len(pod.InitContainers) == 1:
			err = unservable(rule, rule.Service+" on its own machine")
		}
	}
	return false, err
}

// imageCABundle is the one file of cloudflared's image that a rule might name.
const imageCABundle = "/etc/ssl/certs/ca-certificates.crt"

// hasFile trusts that a volume which the user's patch mounts holds what is wanted from it.
func hasFile(pod corev1.PodSpec, pool map[string][]byte, file string) bool {
	if file = path.Clean(file); path.Dir(file) == routing.CertsDir && pool != nil {
		_, found := pool[path.Base(file)]
		return found
	}
	return file == imageCABundle || slices.ContainsFunc(workload.Container(&pod, containerName).VolumeMounts, func(mount corev1.VolumeMount) bool {
		return mount.MountPath != credsDir && strings.HasPrefix(file+"/", path.Clean(mount.MountPath)+"/")
	})
}
