package serviceendpoint

import (
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/warren-operator/warren/pkg/internal/ngrok"
	"github.com/warren-operator/warren/pkg/internal/stamp"
)

var postgres = &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "postgres", UID: "service-uid"}}

// ports reads "name:number name:number".
func ports(text string) (parsed []corev1.ServicePort) {
	for port := range strings.FieldsSeq(text) {
		name, digits, _ := strings.Cut(port, ":")
		number, _ := strconv.ParseInt(digits, 10, 32)
		parsed = append(parsed, corev1.ServicePort{Name: name, Port: int32(number)})
	}
	return parsed
}

// reserved returns addresses A, B and so on for the ports.
func reserved(text string) (addresses []ngrok.Address) {
	for i, port := range ports(text) {
		id := "ABC"[i : i+1]
		addresses = append(addresses, ngrok.Address{ID: id, Addr: id, Metadata: newMark("hub", "cluster-uid", postgres).forPort(port).String()})
	}
	return addresses
}

// outcome is each slot's address or "+" for a new one, then those to release.
func outcome(slots []slot, surplus []ngrok.Address) string {
	var text strings.Builder
	for _, s := range slots {
		text.WriteString(max(s.address.ID, "+"))
	}
	for _, address := range surplus {
		text.WriteString(" -" + address.ID)
	}
	return text.String()
}

func TestAPortKeepsItsAddressThroughAnyEdit(t *testing.T) {
	for name, tc := range map[string]struct{ before, after, want string }{
		"reordered":              {"a:1 b:2", "b:2 a:1", "BA"},
		"renumbered":             {"a:1 b:2", "a:2 b:1", "AB"},
		"renamed":                {"a:1 b:2", "x:2 y:1", "BA"},
		"renamed and renumbered": {"a:1 b:2", "a:1 x:9", "AB"},
		"named for a second":     {":1", "a:1 b:2", "A+"},
		"removed":                {"a:1 b:2", "b:2", "B -A"},
		"all replaced":           {"a:1 b:2", "x:8 y:9", "++ -A -B"},
	} {
		assert.Equal(t, tc.want, outcome(assign(ports(tc.after), reserved(tc.before), nil)), name)
	}
}

func TestOfADoubledAddressTheOneInUseIsKept(t *testing.T) {
	var inUse endpoint
	inUse.Spec.URL = "tcp://B"
	assert.Equal(t, "B -A", outcome(assign(ports("a:1"), reserved("a:1 a:1"), []endpoint{inUse})))
	assert.Equal(t, "A -B", outcome(assign(ports("a:1"), reserved("a:1 a:1"), nil)))
}

func TestTheMarkOnAddressesNeverChangesAndNamesOneService(t *testing.T) {
	const stored = `{"owned-by":"warren","hub":"hub","cluster":"cluster-uid","namespace":"shop","name":"postgres","uid":"service-uid","port":1,"portName":"a"}`
	assert.JSONEq(t, stored, reserved("a:1")[0].Metadata)

	owns := func(hub stamp.Identity, metadata string) bool {
		return newMark(hub.ID, "cluster-uid", postgres).owns(ngrok.Address{Metadata: metadata}, hub)
	}
	assert.True(t, owns(stamp.Identity{ID: "hub"}, stored))
	assert.True(t, owns(stamp.Identity{ID: "new", Former: []string{"hub"}}, stored))
	assert.False(t, owns(stamp.Identity{ID: "other"}, stored))
	for _, metadata := range []string{
		"", "free text", `{"namespace":"shop","name":"postgres"}`,
		strings.Replace(stored, "service-uid", "a-copy", 1), strings.Replace(stored, "cluster-uid", "another", 1),
	} {
		assert.False(t, owns(stamp.Identity{ID: "hub"}, metadata), metadata)
	}
}

func TestSourceRangesBecomeAPolicy(t *testing.T) {
	service := postgres.DeepCopy()
	service.Spec.LoadBalancerSourceRanges = []string{" 192.0.2.7/24", "2001:db8::/32"}
	built, err := agentEndpoint(service, slot{port: corev1.ServicePort{Port: 5432}}, "ngrok", "corp.internal.")
	require.NoError(t, err)
	assert.Equal(t, "tcp://postgres.shop.svc.corp.internal:5432", built.Spec.Upstream.URL)
	assert.JSONEq(t, `{"on_tcp_connect": [{"actions": [{"type": "restrict-ips", "config": {"enforce": true, "allow": ["192.0.2.0/24", "2001:db8::/32"]}}]}]}`,
		string(built.Spec.TrafficPolicy.Inline.Raw))
}
