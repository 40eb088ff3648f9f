//go:build linux

package main

import (
	"context"

	"golang.org/x/sync/errgroup"
)

const asAdmin = "--kubeconfig=" + kubeconfig

func startCluster(ctx context.Context, images []string) error {
	if err := writeCredentials(); err != nil {
		return err
	}
	var starts errgroup.Group
	starts.Go(func() error { return startControlPlane(ctx) })
	starts.Go(func() error { return startRuntime(ctx, images) })
	if err := starts.Wait(); err != nil {
		return err
	}
	return startNode(ctx)
}

func startControlPlane(ctx context.Context) error {
	if err := startDaemons(ctx,
		[]string{"etcd", "--data-dir=/var/lib/etcd"},
		[]string{
			"kube-apiserver", "--etcd-servers=http://127.0.0.1:2379", "--advertise-address=" + nodeIP,
			"--tls-cert-file=" + servingCert, "--tls-private-key-file=" + servingKey,
			"--token-auth-file=" + tokens, "--authorization-mode=RBAC",
			// Off by default, but on in OpenShift. It asks more of Warren's roles.
			"--enable-admission-plugins=OwnerReferencesPermissionEnforcement",
			"--service-account-issuer=https://kubernetes.default.svc",
			"--service-account-key-file=" + signingKey, "--service-account-signing-key-file=" + signingKey,
			"--service-cluster-ip-range=" + serviceRange, "--kubelet-preferred-address-types=InternalIP",
		},
	); err != nil {
		return err
	}
	if err := awaitSuccess(ctx, "kubectl", asAdmin, "get", "--raw=/readyz"); err != nil {
		return err
	}
	return startDaemons(ctx,
		[]string{"kube-scheduler", asAdmin, "--leader-elect=false"},
		[]string{
			"kube-controller-manager", asAdmin, "--leader-elect=false", "--flex-volume-plugin-dir=" + root + "/volume-plugins",
			"--root-ca-file=" + servingCert, "--service-account-private-key-file=" + signingKey,
		},
	)
}

func startRuntime(ctx context.Context, images []string) error {
	if err := startDaemons(ctx, []string{"containerd", "--config=" + root + "/etc/containerd.toml"}); err != nil {
		return err
	}
	if err := awaitSuccess(ctx, "ctr", "version"); err != nil {
		return err
	}
	for _, archive := range images {
		if err := run(ctx, "ctr", "--namespace=k8s.io", "images", "import", archive); err != nil {
			return err
		}
	}
	return nil
}

func startNode(ctx context.Context) error {
	if err := startDaemons(ctx,
		[]string{"kubelet", asAdmin, "--config=" + root + "/etc/kubelet.yaml", "--node-ip=" + nodeIP},
		[]string{"coredns", "-conf=" + root + "/etc/Corefile"},
		// The zeros keep it from tuning the machine's kernel.
		[]string{
			"kube-proxy", asAdmin, "--cluster-cidr=" + podRange, "--oom-score-adj=0", "--conntrack-max-per-core=0",
			"--conntrack-tcp-timeout-established=0", "--conntrack-tcp-timeout-close-wait=0",
		},
	); err != nil {
		return err
	}
	return awaitSuccess(ctx, "kubectl", asAdmin, "wait", "--for=condition=Ready", "node/"+nodeName)
}
