package main

import (
	"context"
	"fmt"
	"runtime"
	"runtime/debug"
	"strings"

	"github.com/prometheus/procfs"

	"github.com/warren-operator/warren/e2e/internal/rig"
)

// describeSetting notes what a reader needs in order to judge the figures.
func (b *bench) describeSetting(ctx context.Context, programs *rig.Rig) error {
	versions, err := programs.Versions(ctx)
	if err != nil {
		return err
	}
	b.report.note("Hardware: " + hardware() + ", shared by the replicas, the API servers, etcd and the benchmark.")
	b.report.note("Versions: Warren " + strings.Join(append(versions, buildVersions()...), ", ") + ".")
	b.report.note(fmt.Sprintf("The clusters share %d API servers, and the hub has another, all on one etcd without fsync. "+
		"Each cluster has its own namespace, ServiceAccount, Secret, MemberCluster and connection, "+
		"and Warren runs the features %s in each.", len(b.spokeServers), strings.Join(features, ", ")))
	b.report.note(pauseMethod)
	b.report.note(placeholderWorkload.describe())
	for _, w := range providerWorkloads {
		b.report.note(w.describe())
	}
	b.report.note("A share of the cores is the CPU time of the replicas, the API servers, etcd and the benchmark together.")
	if b.stock != nil {
		b.report.note("Stock is e2e/bench/stock: the placeholder job alone, on multicluster-runtime's kubeconfig provider and sharded " +
			"coordinator at their defaults. Like Warren it caches only each cluster's namespace, and its replicas have random names, as pods do.")
	}
	if b.sizes.scale != 1 {
		b.report.note(fmt.Sprintf("Sizes are scaled by %v. The targets are meant for the full sizes.", b.sizes.scale))
	}
	if b.profile {
		b.report.note("Warren was being profiled, which costs time and memory.")
	}
	return nil
}

// hardware names the processor and the memory where there is a /proc to ask.
func hardware() string {
	parts := []string{runtime.GOOS + "/" + runtime.GOARCH, fmt.Sprint(runtime.NumCPU(), " cores")}
	if proc, err := procfs.NewDefaultFS(); err == nil {
		if cpus, err := proc.CPUInfo(); err == nil && len(cpus) > 0 && cpus[0].ModelName != "" {
			parts = append(parts, cpus[0].ModelName)
		}
		if memory, err := proc.Meminfo(); err == nil && memory.MemTotalBytes != nil {
			parts = append(parts, fmt.Sprintf("%.0f GiB", float64(*memory.MemTotalBytes)/(1<<30)))
		}
	}
	return strings.Join(parts, ", ")
}

func buildVersions() []string {
	versions := []string{runtime.Version()}
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, module := range info.Deps {
			if module.Path == "sigs.k8s.io/multicluster-runtime" {
				versions = append(versions, "multicluster-runtime "+module.Version)
			}
		}
	}
	return versions
}
