package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	warrenv1alpha1 "github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
)

func problemsOf(found defects) []problem {
	var problems []problem
	for _, d := range found {
		problems = append(problems, d.problem)
	}
	return problems
}

func leaseFor(annotation, subject, holder string) coordinationv1.Lease {
	return coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{annotation: subject}},
		Spec:       coordinationv1.LeaseSpec{HolderIdentity: &holder, LeaseTransitions: new(int32(3))},
	}
}

func TestOwnershipAtRestIsToldFromEveryOtherState(t *testing.T) {
	type leases = []coordinationv1.Lease
	heartbeat, ownership := leaseFor(replicaAnnotation, "a", "a-2"), leaseFor(clusterAnnotation, "east", "a-2")
	status := func(owner string, epoch int32, ready metav1.ConditionStatus) warrenv1alpha1.MemberClusterStatus {
		return warrenv1alpha1.MemberClusterStatus{
			Owner: owner, Epoch: epoch, Conditions: []metav1.Condition{{Type: warrenv1alpha1.ConditionReady, Status: ready}},
		}
	}
	current := status("a", 3, metav1.ConditionTrue)

	for name, tc := range map[string]struct {
		leases leases
		status warrenv1alpha1.MemberClusterStatus
		want   []problem
	}{
		"at rest":                   {leases{heartbeat, ownership}, current, nil},
		"no ownership Lease":        {leases{heartbeat}, current, []problem{unowned}},
		"held by an old process":    {leases{heartbeat, leaseFor(clusterAnnotation, "east", "a-1")}, current, []problem{unowned}},
		"no heartbeat":              {leases{ownership}, current, []problem{missing, unowned}},
		"a revoked heartbeat":       {leases{heartbeat, ownership, leaseFor(replicaAnnotation, "a", "")}, current, []problem{leaked}},
		"a removed replica's":       {leases{heartbeat, ownership, leaseFor(replicaAnnotation, "d", "d-1")}, current, []problem{leaked}},
		"an unregistered cluster's": {leases{heartbeat, ownership, leaseFor(clusterAnnotation, "west", "a-2")}, current, []problem{leaked}},
		"two heartbeats":            {leases{heartbeat, ownership, leaseFor(replicaAnnotation, "a", "a-1")}, current, []problem{duplicated}},
		"status names another":      {leases{heartbeat, ownership}, status("b", 3, metav1.ConditionTrue), []problem{unowned}},
		"status of an old epoch":    {leases{heartbeat, ownership}, status("a", 2, metav1.ConditionTrue), []problem{outdated}},
		"not ready":                 {leases{heartbeat, ownership}, status("a", 3, metav1.ConditionFalse), []problem{unready}},
	} {
		t.Run(name, func(t *testing.T) {
			members := []warrenv1alpha1.MemberCluster{{ObjectMeta: metav1.ObjectMeta{Name: "east"}, Status: tc.status}}
			assert.Equal(t, tc.want, problemsOf(compareOwnership([]string{"east"}, []string{"a"}, members, tc.leases)))
		})
	}
}
