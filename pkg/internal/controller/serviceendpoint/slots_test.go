package serviceendpoint

import (
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/warren-operator/warren/pkg/internal/ngrok"
)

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
		addresses = append(addresses, ngrok.Address{Addr: id, Record: ngrok.Record{
			ID: id, Notes: ngrok.Notes{Metadata: ngrok.Mark{Port: port.Port, PortName: port.Name}.On("")},
		}})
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
	assert.Equal(t, "B -A", outcome(assign(ports("a:1"), reserved("a:1 a:1"), []string{"tcp://B"})))
	assert.Equal(t, "A -B", outcome(assign(ports("a:1"), reserved("a:1 a:1"), nil)))
}

func FuzzAnAnnotationsURLIsCleanOrRefused(f *testing.F) {
	for _, seed := range []string{"tcp://", "TCP://1.tcp.ngrok.io:20000/", "tls://DB.example.com.:443", "tcp", "tls://", "tcp://db.internal:1"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, typed string) {
		url, err := parseURL(typed, true, "")
		if url == nil {
			assert.Equal(t, strings.ToLower(typed) == "tcp://", err == nil)
			return
		}
		again, err := parseURL(url.String(), true, "")
		require.NoError(t, err)
		assert.Equal(t, url, again)
	})
}
