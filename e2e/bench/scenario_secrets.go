package main

import (
	"context"
	"crypto/rand"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	secretBytes = 2048
	// secretsAllowance is that of one more idle cluster.
	secretsAllowance mebibytes = 4
)

var secretsScenario = scenario{
	name:   "secrets",
	method: fmt.Sprintf("one new replica serves a cluster with no Secrets, and another a cluster whose own namespace holds them, of %d bytes each.", secretBytes),
	run: func(ctx context.Context, b *bench) error {
		without, err := measure(ctx, b, warren{}, serveBesideSecrets(0))
		if err != nil {
			return err
		}
		with, err := measure(ctx, b, warren{}, serveBesideSecrets(b.sizes.secrets))
		if err != nil {
			return err
		}
		b.report.add(row{
			work:    fmt.Sprintf("Resident memory without and with %d unrelated Secrets", b.sizes.secrets),
			warren:  fmt.Sprintf("%s, %s", without.idle.resident, with.idle.resident),
			target:  fmt.Sprintf("at most %v MiB more", float64(secretsAllowance)),
			verdict: metIf(with.idle.resident-without.idle.resident <= secretsAllowance),
		}, row{
			work:   "Time to serve the cluster without and with them",
			warren: inSeconds(without.took) + ", " + inSeconds(with.took),
		})
		return nil
	},
}

func serveBesideSecrets(count int) func(context.Context, *fleet) (cost, error) {
	return func(ctx context.Context, f *fleet) (cost, error) {
		spokes, err := f.newSpokes(ctx, 1, f.bench.spokeServers...)
		if err != nil {
			return cost{}, err
		}
		s := spokes[0]
		if err := inParallel(ctx, count, func(ctx context.Context, i int) error {
			content := make([]byte, secretBytes)
			rand.Read(content)
			return s.server.Create(ctx, &corev1.Secret{
				ObjectMeta: metav1.ObjectMeta{Namespace: s.namespace, Name: fmt.Sprint("unrelated-", i)},
				Data:       map[string][]byte{"content": content},
			})
		}); err != nil {
			return cost{}, err
		}
		return f.costOfServing(ctx, s, 1)
	}
}
