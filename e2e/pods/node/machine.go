//go:build linux

package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

var neededPrograms = []string{
	"etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubelet", "kube-proxy", "kubectl",
	"coredns", "containerd", "ctr", "runc", "iptables", "conntrack", "ip", "mount", "unshare",
}

func checkMachine() error {
	if os.Geteuid() != 0 {
		return errors.New("a kubelet needs root; run this as root, or give `make e2e` a cluster of your own in E2E_KUBECONFIG")
	}
	var missing []string
	for _, program := range neededPrograms {
		if _, err := exec.LookPath(program); err != nil {
			missing = append(missing, program)
		}
	}
	if len(missing) > 0 {
		return fmt.Errorf("PATH lacks %v; hack/install-tools.sh gets them", missing)
	}
	_, err := findCNIPlugins()
	return err
}

func findCNIPlugins() (string, error) {
	places := []string{"/usr/lib/cni", "/usr/libexec/cni", "/opt/cni/bin"}
	for _, dir := range places {
		if _, err := os.Stat(filepath.Join(dir, "bridge")); err == nil {
			return dir, nil
		}
	}
	return "", fmt.Errorf("none of %v has the CNI plugins; install containernetworking-plugins", places)
}
