package enroll

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/admin/kubeclient"
)

// DefaultAccountNamespace holds the ServiceAccount in a spoke.
const DefaultAccountNamespace = "warren-system"

// choicesAnnotation keeps the Choices on the kubeconfig Secret.
const choicesAnnotation = "warren.dev/added-with"

// Settings say how to register a cluster. What is nil stays as it was.
type Settings struct {
	Choices

	// Namespaces, if it points to an empty list, means all.
	Namespaces       *[]string
	DisabledFeatures *[]string
	ClusterDomain    *string
	SetLabels        labels.Set
	DropLabels       []string
}

// Choices are the settings that a MemberCluster has no field for. What is empty takes its default.
type Choices struct {
	Server               *string `json:"server,omitempty"`
	TLSServerName        *string `json:"tlsServerName,omitempty"`
	CertificateAuthority *[]byte `json:"certificateAuthority,omitempty"`
	KeepProxyURL         *bool   `json:"keepProxyURL,omitempty"`
	AccountNamespace     *string `json:"serviceAccountNamespace,omitempty"`
	InstallCRDs          *bool   `json:"installCRDs,omitempty"`
	TokenLifetime        *string `json:"tokenLifetime,omitempty"`
}

// withPrevious fills in what was chosen when the cluster was last added.
func (c Choices) withPrevious(existing registration) (Choices, error) {
	var former Choices
	if existing.secret != nil {
		if err := json.Unmarshal([]byte(cmp.Or(existing.secret.Annotations[choicesAnnotation], "{}")), &former); err != nil {
			return c, fmt.Errorf("the annotation %s of the hub's Secret %s is damaged (%w); remove it", choicesAnnotation, existing.secret.Name, err)
		}
	}
	return Choices{
		Server:               cmp.Or(c.Server, former.Server),
		TLSServerName:        cmp.Or(c.TLSServerName, former.TLSServerName),
		CertificateAuthority: cmp.Or(c.CertificateAuthority, former.CertificateAuthority),
		KeepProxyURL:         cmp.Or(c.KeepProxyURL, former.KeepProxyURL),
		AccountNamespace:     cmp.Or(c.AccountNamespace, former.AccountNamespace),
		InstallCRDs:          cmp.Or(c.InstallCRDs, former.InstallCRDs),
		TokenLifetime:        cmp.Or(c.TokenLifetime, former.TokenLifetime),
	}, nil
}

func (c Choices) accountNamespace() string {
	return cmp.Or(ptr.Deref(c.AccountNamespace, ""), DefaultAccountNamespace)
}

func newMember(hub kubeclient.Hub, name string) *v1alpha1.MemberCluster {
	return &v1alpha1.MemberCluster{
		TypeMeta:   metav1.TypeMeta{APIVersion: v1alpha1.GroupVersion.String(), Kind: "MemberCluster"},
		ObjectMeta: metav1.ObjectMeta{Namespace: hub.Namespace, Name: name},
	}
}

// member returns the labels and spec that the MemberCluster is to have.
func (s Settings) member(hub kubeclient.Hub, name string, existing *v1alpha1.MemberCluster) *v1alpha1.MemberCluster {
	member := newMember(hub, name)
	if existing != nil {
		member.Labels, member.Spec = existing.Labels, *existing.Spec.DeepCopy()
	}
	member.Labels = labels.Merge(member.Labels, s.SetLabels)
	maps.DeleteFunc(member.Labels, func(key, _ string) bool { return slices.Contains(s.DropLabels, key) })
	member.Spec.Namespaces = ptr.Deref(s.Namespaces, member.Spec.Namespaces)
	member.Spec.DisabledFeatures = ptr.Deref(s.DisabledFeatures, member.Spec.DisabledFeatures)
	member.Spec.ClusterDomain = ptr.Deref(s.ClusterDomain, member.Spec.ClusterDomain)
	return member
}
