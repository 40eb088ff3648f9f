package fleetgateway

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/failure"
	"github.com/warren-operator/warren/pkg/internal/gateway/dataplane"
)

// An Ingress has no conditions, so those that fail are listed in a ConfigMap beside the proxy. `warren status` reads it,
// and so does the cluster's next owner, which then repeats no event.

const (
	failuresKey = "failures.json"
	// maxFailuresSize keeps the list well within what a ConfigMap holds.
	maxFailuresSize = 512 << 10
)

// Failure is why some or all of an Ingress is not served.
type Failure struct {
	Namespace string    `json:"namespace"`
	Name      string    `json:"name"`
	UID       types.UID `json:"uid"`
	Reason    string    `json:"reason"`
	Message   string    `json:"message"`
	// AnnouncedAt is when its latest event was written.
	AnnouncedAt metav1.Time `json:"announcedAt"`
}

// Failures is the content of the ConfigMap.
type Failures struct {
	Ingresses []Failure `json:"ingresses"`
	// Omitted counts further ones, for which there was no room.
	Omitted int `json:"omitted,omitempty"`
}

// FailuresKey names the ConfigMap, which exists only while an Ingress fails.
func FailuresKey(installed v1alpha1.InstalledGateway) client.ObjectKey {
	return client.ObjectKey{Namespace: installed.Namespace, Name: ownerOf(installed).CrossNamespacePrefix() + "-failures"}
}

// ReadFailures returns none for a ConfigMap that is nil or cannot be read.
func ReadFailures(stored *corev1.ConfigMap) (all Failures) {
	if stored == nil || json.Unmarshal([]byte(stored.Data[failuresKey]), &all) != nil {
		return Failures{}
	}
	return all
}

func failureOf(o *outcome, now time.Time) Failure {
	return Failure{
		Namespace: o.ingress.Namespace, Name: o.ingress.Name, UID: o.ingress.UID,
		Reason: failure.Classify(o.failure).Reason, Message: messageOf(o.failure), AnnouncedAt: metav1.NewTime(now),
	}
}

func (r *reconciliation) storedFailures() map[types.UID]Failure {
	byUID := map[types.UID]Failure{}
	for _, stored := range ReadFailures(dataplane.Child[*corev1.ConfigMap](r.proxy, FailuresKey(r.installed).Name)).Ingresses {
		byUID[stored.UID] = stored
	}
	return byUID
}

func (r *reconciliation) storeFailures(ctx context.Context) error {
	stored := &corev1.ConfigMap{ObjectMeta: r.proxy.Meta(FailuresKey(r.installed).Name)}
	if len(r.memory.failures) == 0 {
		if have := dataplane.Child[*corev1.ConfigMap](r.proxy, stored.Name); have != nil {
			r.proxy.Keep(have)
			return r.scope.RemoveCached(ctx, have)
		}
		return nil
	}
	all := Failures{Ingresses: slices.SortedFunc(maps.Values(r.memory.failures), func(a, b Failure) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})}
	for {
		encoded, err := json.Marshal(all)
		if err != nil {
			return err
		}
		if len(encoded) <= maxFailuresSize {
			stored.Data = map[string]string{failuresKey: string(encoded)}
			return r.proxy.Apply(ctx, stored)
		}
		kept := len(all.Ingresses) * 3 / 4
		all.Ingresses, all.Omitted = all.Ingresses[:kept], len(r.memory.failures)-kept
	}
}
