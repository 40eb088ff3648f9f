package fleet

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/names"
	"github.com/warren-operator/warren/pkg/internal/sharding/gate"
)

// A cluster's owner keeps a backup of its MemberCluster's spec and labels in a ConfigMap on the hub. Without the backup, a
// MemberCluster that is deleted while no replica runs would come back with every namespace and every feature.
const (
	backupClusterKey = "memberCluster"
	// backupSecretKey holds the Secret's UID. A new Secret thus changes the data, and the update makes it the ConfigMap's owner.
	backupSecretKey = "secretUID"
	// backupResyncPeriod bounds how long a backup stays deleted or edited, since nothing watches it.
	backupResyncPeriod = 5 * time.Minute
)

// RecordName returns the name of the ConfigMap in which the hub keeps a copy of a MemberCluster.
func RecordName(cluster string) string {
	return names.Fit("warren-cluster-"+cluster, validation.DNS1123SubdomainMaxLength)
}

// savedBackup is what a worker knows to be stored. It holds for one lease term, since another owner may write in between.
type savedBackup struct {
	term    *gate.LeaseTerm
	data    map[string]string
	expires time.Time
}

func backupOf(entry registryEntry) (*corev1.ConfigMap, error) {
	cluster, secret := entry.memberCluster, entry.secret
	content, err := json.Marshal(restoredMemberCluster(cluster, secret))
	backup := &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: cluster.Namespace, Name: RecordName(cluster.Name)},
		Data:       map[string]string{backupClusterKey: string(content), backupSecretKey: string(secret.uid)},
	}
	// The garbage collector deletes the backup with its Secret. A Source's Secret, in another namespace, cannot be an owner.
	if secret == entry.kubeconfigSecret {
		backup.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Secret", Name: secret.Name, UID: secret.uid}}
	}
	return backup, err
}

// saveBackup reads the backup once in each lease term and each backupResyncPeriod, and writes it only if it differs.
func (w *clusterWorker) saveBackup(ctx context.Context, term *gate.LeaseTerm, entry registryEntry) error {
	if entry.memberCluster == nil || entry.secret == nil {
		return nil
	}
	desired, err := backupOf(entry)
	fresh := w.backup.term == term && !w.isDue(w.backup.expires)
	if err != nil || (fresh && maps.Equal(w.backup.data, desired.Data)) {
		return err
	}
	stored := &corev1.ConfigMap{}
	switch err = w.fleet.hub.Get(ctx, client.ObjectKeyFromObject(desired), stored); {
	case apierrors.IsNotFound(err):
		err = w.fleet.hub.Create(ctx, desired)
	case err == nil && !maps.Equal(stored.Data, desired.Data):
		stored.Data, stored.OwnerReferences = desired.Data, desired.OwnerReferences
		err = w.fleet.hub.Update(ctx, stored)
	}
	if err == nil {
		w.backup = savedBackup{term: term, data: desired.Data, expires: w.fleet.clock.Now().Add(backupResyncPeriod)}
		w.nextStepIn = min(w.nextStepIn, backupResyncPeriod)
	}
	return wrap("saving a copy of the MemberCluster", err)
}

// readBackup returns the MemberCluster that was last saved under the cluster's name, or nil. It ignores which Secret the
// backup was written for, because a restore of the hub's namespace gives the Secret a new UID.
func (w *clusterWorker) readBackup(ctx context.Context) (*v1alpha1.MemberCluster, error) {
	key, backup := client.ObjectKey{Namespace: w.fleet.options.Namespace, Name: RecordName(w.name)}, &corev1.ConfigMap{}
	if err := w.fleet.hub.Get(ctx, key, backup); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	last := &v1alpha1.MemberCluster{}
	if err := json.Unmarshal([]byte(backup.Data[backupClusterKey]), last); err != nil {
		return nil, fmt.Errorf("ConfigMap %s is damaged (%w); create the MemberCluster yourself", key, err)
	}
	last.Namespace, last.Name = key.Namespace, w.name
	return last, nil
}
