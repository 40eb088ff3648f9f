// Package inspect reports on a hub and its clusters, and changes nothing. It is the logic of `warren status`,
// `warren check` and `warren cluster list`. An error means that the hub could not be read; what is wrong elsewhere is in the report.
// Its types are what `-o json` prints, so their fields only ever grow.
package inspect

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/admin/kubeclient"
	"github.com/warren-operator/warren/pkg/internal/feature"
	"github.com/warren-operator/warren/pkg/internal/hub/account"
)

// Status is the state of a fleet.
type Status struct {
	HubID     string            `json:"hubID"`
	Namespace string            `json:"namespace"`
	Replicas  []Replica         `json:"replicas"`
	Clusters  []Cluster         `json:"clusters"`
	Failing   []feature.Failing `json:"failing"`

	// Tables are the features' own. In JSON, each is a further field of the Status.
	Tables []Table `json:"-"`
}

// Table is a feature's table, with its rows from all clusters.
type Table struct {
	feature.Table

	Rows []feature.Row
}

// MarshalJSON implements json.Marshaler.
func (s *Status) MarshalJSON() ([]byte, error) {
	type plain Status
	text, err := json.Marshal(plain(*s))
	for _, table := range s.Tables {
		rows, rowsErr := json.Marshal(table.Rows)
		text, err = fmt.Appendf(bytes.TrimSuffix(text, []byte("}")), ",%q:%s}", table.Key, rows), cmp.Or(err, rowsErr)
	}
	return text, err
}

// Replica is one process of the hub.
type Replica struct {
	Name      string    `json:"name"`
	Identity  string    `json:"identity"`
	State     string    `json:"state"`
	RenewedAt time.Time `json:"renewedAt"`
	Clusters  []string  `json:"clusters"`
}

// Fleet is a hub to inspect.
type Fleet struct {
	Hub      kubeclient.Hub
	Features feature.List
	// Only names the clusters to inspect. Empty means all.
	Only []string
	// Timeout is how long each spoke and each provider account may take.
	Timeout time.Duration
	// Admins has the features' parts in Check and Finder, by name. Since is the AdminSettings.Since that they were made with.
	Admins map[string]feature.Admin
	Since  time.Time
}

// Status reads the hub, and all the clusters that it serves concurrently.
func (f Fleet) Status(ctx context.Context) (*Status, error) {
	members, replicas, err := f.currentMembers(ctx)
	if err != nil {
		return nil, err
	}
	status := &Status{HubID: f.Hub.HubID, Namespace: f.Hub.Namespace, Replicas: []Replica{}, Failing: []feature.Failing{}, Clusters: make([]Cluster, len(members))}
	summaries := make([]map[string]feature.Summary, len(members))
	var reads sync.WaitGroup
	for i := range members {
		reads.Go(func() { status.Clusters[i], summaries[i] = f.readSpoke(ctx, &members[i]) })
	}
	accounts, err := f.Hub.Accounts(ctx)
	reads.Wait()
	if err != nil {
		return nil, err
	}
	status.addHub(replicas, accounts)
	status.addWithheldGrants(members, accounts)
	status.addFailingRenewals(members)
	for _, description := range f.Features {
		rows := []feature.Row{}
		for i, byFeature := range summaries {
			rows = append(rows, byFeature[description.Name].Rows...)
			for _, failing := range byFeature[description.Name].Failing {
				failing.Cluster = members[i].Name
				status.Failing = append(status.Failing, failing)
			}
		}
		if description.StatusTable != nil {
			status.Tables = append(status.Tables, Table{*description.StatusTable, rows})
		}
	}
	slices.SortStableFunc(status.Failing, func(a, b feature.Failing) int { return cmp.Compare(a.Cluster, b.Cluster) })
	return status, nil
}

func (s *Status) addHub(replicas []kubeclient.Replica, accounts []v1alpha1.ProviderAccount) {
	for _, r := range replicas {
		if r.Revoked && len(r.Clusters) == 0 {
			continue // The replica has stopped, and its Lease is about to be deleted.
		}
		s.Replicas = append(s.Replicas, Replica{
			Name: r.Name, Identity: r.Identity, State: stateOf(r), RenewedAt: r.RenewedAt, Clusters: append([]string{}, r.Clusters...),
		})
	}
	for _, stored := range accounts {
		if ready := readyOf(stored.Status.Conditions); ready.Status == metav1.ConditionFalse {
			s.Failing = append(s.Failing, feature.Failing{
				Kind: "ProviderAccount", Namespace: stored.Namespace, Name: stored.Name, Reason: ready.Reason, Message: ready.Message,
			})
		}
	}
}

// addWithheldGrants stands in for the objects of a discovered cluster, which say the same but cannot be read from here.
func (s *Status) addWithheldGrants(members []v1alpha1.MemberCluster, accounts []v1alpha1.ProviderAccount) {
	for _, member := range members {
		if err := errors.Join(withheldGrants(&member, accounts)...); err != nil {
			s.Failing = append(s.Failing, feature.Failing{
				Cluster: member.Name, Kind: "MemberCluster", Namespace: member.Namespace, Name: member.Name,
				Reason: account.NotGranted.Reason, Message: strings.ReplaceAll(err.Error(), "\n", "; "),
			})
		}
	}
}

// addFailingRenewals lists the clusters whose token the hub cannot renew. They stay Ready until it expires.
func (s *Status) addFailingRenewals(members []v1alpha1.MemberCluster) {
	for _, member := range members {
		if renewal := meta.FindStatusCondition(member.Status.Conditions, v1alpha1.ConditionTokenRenewal); renewal != nil && renewal.Status == metav1.ConditionFalse {
			s.Failing = append(s.Failing, feature.Failing{
				Cluster: member.Name, Kind: "MemberCluster", Namespace: member.Namespace, Name: member.Name, Reason: renewal.Reason, Message: renewal.Message,
			})
		}
	}
}

func stateOf(replica kubeclient.Replica) string {
	switch {
	case replica.Revoked:
		return "Revoked"
	case !replica.Alive:
		return "Silent"
	case replica.Draining:
		return "Draining"
	}
	return "Running"
}

// readSpoke returns a cluster's summaries, by feature. It does not try a cluster that the hub has found it cannot serve.
func (f Fleet) readSpoke(ctx context.Context, member *v1alpha1.MemberCluster) (Cluster, map[string]feature.Summary) {
	cluster := clusterOf(member)
	if cluster.Ready != metav1.ConditionTrue && cluster.Reason != reasonUnowned {
		return cluster, nil
	}
	ctx, cancel := context.WithTimeout(ctx, f.Timeout)
	defer cancel()
	spoke, err := f.Hub.Connect(ctx, member)
	summaries, objects := map[string]feature.Summary{}, 0
	for _, description := range f.Features.EnabledIn(member) {
		target := feature.Target{Feature: description, Hub: f.Hub, Spoke: kubeclient.Spoke{Cluster: spoke, Member: member}}
		// In these states the feature's objects are another operator's, or may not be read.
		off := target.State() == v1alpha1.FeatureForeignCRD || target.State() == v1alpha1.FeatureForbidden
		if err == nil && !off && description.Summarize != nil {
			var summary feature.Summary
			err = description.Summarize(ctx, target, &summary)
			summaries[description.Name], objects = summary, objects+summary.Objects
		}
	}
	if err != nil {
		cluster.Unread = err.Error()
		return cluster, nil
	}
	cluster.Objects = &objects
	return cluster, summaries
}

func readyOf(conditions []metav1.Condition) metav1.Condition {
	if ready := meta.FindStatusCondition(conditions, v1alpha1.ConditionReady); ready != nil {
		return *ready
	}
	return metav1.Condition{Status: metav1.ConditionUnknown, Reason: "Pending", Message: "no replica has looked at it yet"}
}

// Cluster is one registration, as the hub sees it.
type Cluster struct {
	Name              string                   `json:"name"`
	Ready             metav1.ConditionStatus   `json:"ready"`
	Reason            string                   `json:"reason"`
	Message           string                   `json:"message"`
	Owner             string                   `json:"owner,omitempty"`
	KubernetesVersion string                   `json:"kubernetesVersion,omitempty"`
	Namespaces        []string                 `json:"namespaces,omitempty"`
	Labels            labels.Set               `json:"labels,omitempty"`
	Features          []v1alpha1.FeatureStatus `json:"features,omitempty"`
	CreatedAt         time.Time                `json:"createdAt"`
	// Drained is the MemberCluster's spec.drain.
	Drained bool `json:"drained"`

	// Objects counts what Warren serves there, if the cluster was read.
	Objects *int `json:"objects,omitempty"`
	// Unread says why the cluster could not be read.
	Unread string `json:"unread,omitempty"`
}

// Clusters lists the registered clusters that match a selector. It asks only the hub.
func (f Fleet) Clusters(ctx context.Context, selector labels.Selector) ([]Cluster, error) {
	members, _, err := f.currentMembers(ctx)
	clusters := []Cluster{}
	for _, member := range members {
		if selector.Matches(labels.Set(member.Labels)) {
			clusters = append(clusters, clusterOf(&member))
		}
	}
	return clusters, err
}

const reasonUnowned = "Unowned"

// currentMembers returns the clusters and the replicas. It corrects the status of a cluster whose owner has died, since no replica may be left to do so.
func (f Fleet) currentMembers(ctx context.Context) ([]v1alpha1.MemberCluster, []kubeclient.Replica, error) {
	members, err := f.members(ctx)
	if err != nil {
		return nil, nil, err
	}
	replicas, err := f.Hub.Replicas(ctx)
	for i := range members {
		member := &members[i]
		owned := slices.ContainsFunc(replicas, func(r kubeclient.Replica) bool { return r.Alive && slices.Contains(r.Clusters, member.Name) })
		if member.Status.Owner != "" && !owned {
			member.Status.Owner, member.Status.Features = "", nil
			member.Status.Conditions = []metav1.Condition{{
				Type: v1alpha1.ConditionReady, Status: metav1.ConditionUnknown, Reason: reasonUnowned, Message: "no running replica owns it; check the hub's pods",
			}}
		}
	}
	return members, replicas, err
}

// members returns the clusters to inspect, each with the namespaces that the hub in fact serves.
func (f Fleet) members(ctx context.Context) ([]v1alpha1.MemberCluster, error) {
	members, err := f.Hub.Members(ctx)
	for i := range members {
		members[i] = *kubeclient.AsServed(&members[i])
	}
	if err != nil || len(f.Only) == 0 {
		return members, err
	}
	for _, name := range f.Only {
		if !slices.ContainsFunc(members, func(m v1alpha1.MemberCluster) bool { return m.Name == name }) {
			return nil, f.Hub.NoSuchCluster(name)
		}
	}
	return slices.DeleteFunc(members, func(m v1alpha1.MemberCluster) bool { return !slices.Contains(f.Only, m.Name) }), nil
}

func clusterOf(member *v1alpha1.MemberCluster) Cluster {
	ready := readyOf(member.Status.Conditions)
	return Cluster{
		Name: member.Name, Ready: ready.Status, Reason: ready.Reason, Message: ready.Message,
		Owner: member.Status.Owner, KubernetesVersion: member.Status.KubernetesVersion, Features: member.Status.Features,
		Namespaces: member.Spec.Namespaces, Labels: member.Labels, CreatedAt: member.CreationTimestamp.Time, Drained: member.Spec.Drain,
	}
}
