package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// FleetRollout is how far a new default image has come through the fleet. Warren
// writes these. Delete one to begin its rollout again with a single cluster.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:categories=warren
// +kubebuilder:metadata:labels="app.kubernetes.io/part-of=warren"
// +kubebuilder:printcolumn:name="Workload",type=string,JSONPath=`.spec.workload`
// +kubebuilder:printcolumn:name="Image",type=string,JSONPath=`.spec.image`
// +kubebuilder:printcolumn:name="Finished",type=integer,JSONPath=`.status.finishedClusters`
// +kubebuilder:printcolumn:name="Failed",type=string,JSONPath=`.status.wave[?(@.progress=="Failed")].cluster`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type FleetRollout struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec FleetRolloutSpec `json:"spec"`
	// +optional
	Status FleetRolloutStatus `json:"status,omitzero"`
}

// FleetRolloutSpec names an image and the pods that are to run it.
type FleetRolloutSpec struct {
	// Workload is the sort of pod: a connector, an agent, a proxy or a relay.
	Workload string `json:"workload"`
	Image    string `json:"image"`
}

// FleetRolloutStatus is the progress of a rollout.
type FleetRolloutStatus struct {
	// Wave has the Deployments whose turn it is to change.
	// +optional
	// +listType=atomic
	Wave []RolloutDeployment `json:"wave,omitempty"`

	// FinishedClusters counts the clusters of earlier waves.
	// +optional
	FinishedClusters int32 `json:"finishedClusters,omitempty"`
}

// RolloutDeployment is a Deployment in a spoke that takes part in a wave.
type RolloutDeployment struct {
	// Cluster is the name of its MemberCluster.
	Cluster   string `json:"cluster"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	// Progress is Rolling, Done or Failed.
	Progress RolloutProgress `json:"progress"`
	// Since is when it joined the wave.
	Since metav1.Time `json:"since"`
}

// RolloutProgress is how far a Deployment is with a new image.
type RolloutProgress string

// The steps of a rollout.
const (
	RolloutRolling RolloutProgress = "Rolling"
	RolloutDone    RolloutProgress = "Done"
	RolloutFailed  RolloutProgress = "Failed"
)

// FleetRolloutList is a list of FleetRollouts.
//
// +kubebuilder:object:root=true
type FleetRolloutList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []FleetRollout `json:"items"`
}
