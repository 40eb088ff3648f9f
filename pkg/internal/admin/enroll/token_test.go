package enroll

import (
	"encoding/base64"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
)

func TestOnlyARenewalByTheHubIsNoConflictForClusterAdd(t *testing.T) {
	secretOf := func(boundTo string, issued int, label string) *corev1.Secret {
		claims := fmt.Appendf(nil, `{"sub": "system:serviceaccount:a:b", "iat": %d, "kubernetes.io": {"secret": {"uid": %q}}}`, issued, boundTo)
		return &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Name: "east", Labels: map[string]string{v1alpha1.KubeconfigLabel: label}},
			Data: map[string][]byte{v1alpha1.KubeconfigKey: fmt.Appendf(nil,
				`{"clusters": [{"name": "c", "cluster": {"server": "https://east"}}], "users": [{"name": "u", "user": {"token": "a.%s.b"}}],
				"contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}]}`, base64.RawURLEncoding.EncodeToString(claims))},
		}
	}
	for name, test := range map[string]struct {
		stored   *corev1.Secret
		followed bool
	}{
		"renewed":                    {secretOf("first", 2, "true"), true},
		"rotated by another run":     {secretOf("second", 2, "true"), false},
		"renewed, and being removed": {secretOf("first", 2, "false"), false},
	} {
		existing := registration{secret: secretOf("first", 1, "true")}
		existing.followRenewal(t.Context(), fake.NewClientBuilder().WithObjects(test.stored).Build())
		assert.Equal(t, test.followed, existing.secret.ResourceVersion != "", name)
	}
}
