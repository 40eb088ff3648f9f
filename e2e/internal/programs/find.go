// Package programs finds, installs and starts the programs that the test fleet
// is made of: etcd, kube-apiserver and warren itself.
package programs

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
)

const (
	etcd      = "etcd"
	apiServer = "kube-apiserver"
)

// ControlPlane holds the paths of the programs that make a cluster with no nodes.
type ControlPlane struct {
	Etcd      string
	APIServer string
}

// FindControlPlane looks in KUBEBUILDER_ASSETS, on PATH and in the user's cache
// folder. Failing that it fills the cache, reporting to progress as it goes.
func FindControlPlane(ctx context.Context, progress io.Writer) (ControlPlane, error) {
	if dir := os.Getenv("KUBEBUILDER_ASSETS"); dir != "" {
		found, err := lookIn(dir)
		if err != nil {
			return ControlPlane{}, fmt.Errorf("KUBEBUILDER_ASSETS must name a folder with %s and %s, or be unset: %w", etcd, apiServer, err)
		}
		return found, nil
	}
	if found, err := look(etcd, apiServer); err == nil {
		return found, nil
	}
	userCache, err := os.UserCacheDir()
	if err != nil {
		return ControlPlane{}, fmt.Errorf("finding a place for %s and %s: %w", etcd, apiServer, err)
	}
	return cache{dir: filepath.Join(userCache, "warren"), progress: progress}.get(ctx, availableSources())
}

func lookIn(dir string) (ControlPlane, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return ControlPlane{}, err
	}
	return look(filepath.Join(dir, etcd), filepath.Join(dir, apiServer))
}

func look(etcdFile, apiServerFile string) (ControlPlane, error) {
	etcdPath, err := exec.LookPath(etcdFile)
	if err != nil {
		return ControlPlane{}, err
	}
	apiServerPath, err := exec.LookPath(apiServerFile)
	if err != nil {
		return ControlPlane{}, err
	}
	return ControlPlane{Etcd: etcdPath, APIServer: apiServerPath}, nil
}
