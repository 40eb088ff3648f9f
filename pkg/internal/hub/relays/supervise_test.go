package relays

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
)

func TestTheStatusIsWrittenOnAChangeAndOtherwiseSeldom(t *testing.T) {
	start := time.Now()
	seen := func(connected bool, after time.Duration, message string) *v1alpha1.RelayStatus {
		return &v1alpha1.RelayStatus{Connected: connected, LastSeen: &metav1.Time{Time: start.Add(after)}, Message: message}
	}
	assert.True(t, isNews(nil, seen(true, 0, "")))
	assert.False(t, isNews(seen(true, 0, ""), seen(true, refreshPeriod-time.Second, "")))
	assert.True(t, isNews(seen(true, 0, ""), seen(true, refreshPeriod, "")))
	assert.True(t, isNews(seen(true, 0, ""), seen(true, 0, "forbidden")))
	assert.True(t, isNews(seen(true, 0, ""), seen(false, 0, "")))
	assert.False(t, isNews(seen(false, 0, ""), seen(false, 0, "")))
}
