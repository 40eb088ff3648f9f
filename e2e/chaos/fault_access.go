package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-operator/warren/e2e/internal/sim"
	"github.com/warren-operator/warren/e2e/internal/sim/cloudflaresim"
	warrenv1alpha1 "github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
)

const accessPath = cloudflaresim.BasePath + "/accounts/*/access"

var accessFaults = []fault{
	{
		name: "Access answers 502", weight: 2, part: "Access", targets: []string{http.MethodGet, http.MethodPut},
		inject: func(ctx context.Context, w *world, method string) (mend, error) {
			path := map[string]string{http.MethodGet: "/apps", http.MethodPut: "/apps/*"}[method]
			return spoilCloudflare(sim.Fault{Status: http.StatusBadGateway, Path: accessPath + path})(ctx, w, method)
		},
	},
	{
		name: "Access's reply with a new secret is lost", weight: 1, part: "Access", targets: []string{http.MethodPost},
		inject: spoilCloudflare(sim.Fault{DropReply: true, Path: accessPath + "/service_tokens/*/rotate"}),
	},
	{name: "Access's applications are deleted in the dashboard", weight: 2, part: "Access", targets: []string{protectedName}, inject: deleteApplications},
}

func deleteApplications(_ context.Context, w *world, _ string) (mend, error) {
	for _, application := range w.protected.Applications() {
		_ = w.protected.DeleteApplication(application.ID) // Warren may have deleted it first.
	}
	// An edit of the policy makes Warren look now, and not at its next periodic sync.
	return func(ctx context.Context) error {
		policy := &warrenv1alpha1.AccessPolicy{ObjectMeta: metav1.ObjectMeta{Namespace: w.hub.Namespace, Name: protectedName}}
		another := time.Hour + rand.N(24*time.Hour).Truncate(time.Second)
		return w.hub.Cluster.Patch(ctx, policy, client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"spec":{"sessionDuration":%q}}`, another)))
	}, nil
}
