package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/warren-operator/warren/e2e/internal/sim"
	warrenv1alpha1 "github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
)

// workload is a kind of object that is changed in every cluster while a pause is measured.
type workload struct {
	name string
	// method says what a change is, and when it counts as in effect.
	method string
	// period is the time between changes in one cluster. It is chosen to leave two cores some room.
	period time.Duration
	// place creates one object in each of the fleet's spokes, and waits until they are in effect.
	place func(context.Context, *fleet) (probes, error)
	// calls returns those made to the workload's provider. It is nil if there is no provider.
	calls func(*fleet) []sim.Call
}

// providerWorkloads are those that the baseline cannot serve.
var providerWorkloads = []workload{bindingWorkload, ngrokWorkload}

func (w workload) describe() string {
	return fmt.Sprintf("Pauses for %s: every %s in each cluster, %s", w.name, w.period, w.method)
}

// grantOwnAccount puts a ProviderAccount on the hub for one spoke alone, so that the spoke shares no rate limit.
func (f *fleet) grantOwnAccount(ctx context.Context, s *spoke, provider warrenv1alpha1.Provider, accountID string, credential map[string]string) error {
	name := metav1.ObjectMeta{Name: "account-of-" + s.name}
	return errors.Join(
		f.hubClient().Create(ctx, &corev1.Secret{ObjectMeta: name, StringData: credential}),
		f.hubClient().Create(ctx, &warrenv1alpha1.ProviderAccount{ObjectMeta: name, Spec: warrenv1alpha1.ProviderAccountSpec{
			Provider: provider, SecretRef: warrenv1alpha1.SecretReference{Name: name.Name},
			AccountID: accountID, Grants: []warrenv1alpha1.Grant{{Namespaces: []string{s.namespace}}},
		}}),
	)
}
