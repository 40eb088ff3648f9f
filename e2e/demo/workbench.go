package main

import (
	"context"
	"os"
	"path/filepath"

	"k8s.io/client-go/tools/clientcmd"
)

// workbench is a folder with a fixed name that leads to the fleet's temporary files.
const workbench = "bin/fleet"

// fillWorkbench puts there the command, each replica's log, and a kubeconfig whose current context is the hub.
func (d *demo) fillWorkbench(context.Context) error {
	if err := os.RemoveAll(workbench); err != nil {
		return err
	}
	files := &clientcmd.ClientConfigLoadingRules{Precedence: []string{d.hub.Cluster.KubeconfigPath}}
	for _, spoke := range d.spokes() {
		files.Precedence = append(files.Precedence, spoke.KubeconfigPath)
	}
	merged, err := files.Load()
	if err != nil {
		return err
	}
	if err := clientcmd.WriteToFile(*merged, filepath.Join(workbench, "kubeconfig")); err != nil {
		return err
	}
	for _, replica := range d.hub.Replicas() {
		if err := os.Symlink(replica.LogPath(), filepath.Join(workbench, replica.Name+".log")); err != nil {
			return err
		}
	}
	return os.Symlink(d.fleet.WarrenPath(), filepath.Join(workbench, "warren"))
}
