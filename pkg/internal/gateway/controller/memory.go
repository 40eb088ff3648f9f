package controller

import (
	"bytes"
	"maps"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
	"sigs.k8s.io/multicluster-runtime/pkg/multicluster"

	"github.com/warren-operator/warren/pkg/fleet"
	"github.com/warren-operator/warren/pkg/internal/gateway/dataplane"
	"github.com/warren-operator/warren/pkg/internal/gateway/proxy/snapshot"
	"github.com/warren-operator/warren/pkg/internal/gateway/translate"
)

// memory is what one reconcile of a Gateway leaves for the next. Losing it costs only time.
type memory struct {
	// gateway and since tell the Gateway from an earlier one of its name, and this replica's work on the cluster from earlier work.
	gateway types.UID
	since   time.Time

	translations translate.Cache
	applied      dataplane.Applied
	// wantedSnapshot is the last that a reconcile wanted stored. It is the only field that a watch reads.
	wantedSnapshot atomic.Pointer[[]byte]
}

// memories has a memory for each Gateway that Warren serves.
type memories struct {
	mu sync.Mutex
	// byGateway is keyed by the Gateway's key, and then by its cluster's name.
	byGateway map[types.NamespacedName]map[string]*memory
}

// recall returns a Gateway's memory, which is empty at first.
func (m *memories) recall(cluster fleet.Member, gateway *gatewayv1.Gateway) *memory {
	m.mu.Lock()
	defer m.mu.Unlock()
	key := client.ObjectKeyFromObject(gateway)
	if m.byGateway == nil {
		m.byGateway = map[types.NamespacedName]map[string]*memory{}
	}
	if m.byGateway[key] == nil {
		m.byGateway[key] = map[string]*memory{}
	}
	if known := m.byGateway[key][cluster.Name]; known == nil || known.gateway != gateway.UID || !known.since.Equal(cluster.Since) {
		m.byGateway[key][cluster.Name] = &memory{gateway: gateway.UID, since: cluster.Since}
	}
	return m.byGateway[key][cluster.Name]
}

func (m *memories) forget(cluster fleet.Member, gateway *gatewayv1.Gateway) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.remove(cluster.Name, client.ObjectKeyFromObject(gateway))
}

func (m *memories) forgetCluster(cluster multicluster.ClusterName) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for gateway := range m.byGateway {
		m.remove(cluster.String(), gateway)
	}
}

func (m *memories) remove(cluster string, gateway types.NamespacedName) {
	if delete(m.byGateway[gateway], cluster); len(m.byGateway[gateway]) == 0 {
		delete(m.byGateway, gateway)
	}
}

// isOwnWrite reports whether an update of a Secret only brings the snapshot that its
// Gateway's last reconcile wanted. To reconcile again for that would double the cost of every change.
func (m *memories) isOwnWrite(before, after *corev1.Secret) bool {
	gateways, owner, stored := gatewayOf(after), metav1.GetControllerOfNoCopy(after), after.Data[snapshot.Key]
	sameOwnership := before.UID == after.UID && maps.Equal(before.Labels, after.Labels) && reflect.DeepEqual(before.OwnerReferences, after.OwnerReferences)
	if len(gateways) == 0 || owner == nil || !sameOwnership || after.DeletionTimestamp != nil || bytes.Equal(before.Data[snapshot.Key], stored) {
		return false
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, known := range m.byGateway[gateways[0]] {
		if wanted := known.wantedSnapshot.Load(); known.gateway == owner.UID && wanted != nil && bytes.Equal(*wanted, stored) {
			return true
		}
	}
	return false
}
