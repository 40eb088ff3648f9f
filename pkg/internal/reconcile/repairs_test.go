package reconcile

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	testingclock "k8s.io/utils/clock/testing"
)

func TestOnlyAChangeThatIsRevertedAtOnceIsHeldBackAndOnlyForAWhile(t *testing.T) {
	clock, pace := testingclock.NewFakePassiveClock(time.Now()), Pace{FirstDelay: 4 * time.Minute, SettleTime: 2 * time.Minute}
	scope := &Scope{clock: clock, repairs: &repairLimiter{}, requeueAfter: new(time.Duration)}
	repairsOf := func(uid types.UID, change string) Repairs {
		return scope.RepairsOf(&corev1.Service{ObjectMeta: metav1.ObjectMeta{UID: uid}}, change, pace)
	}
	wait := func(delay time.Duration) { clock.SetTime(clock.Now().Add(delay)) }
	repairs := repairsOf("shop", "entry")

	for range 10 {
		assert.True(t, repairs.Allow())
		assert.Equal(t, 1, repairs.Count(""), "reverted by a later rollout")
		wait(pace.SettleTime)
	}
	for i := range 4 {
		wait(time.Second)
		assert.True(t, repairs.Allow())
		assert.Equal(t, i+1, repairs.Count(""), "reverted at once")
	}
	for _, minutes := range []int{4, 8, 16, 32, 64, 64} {
		delay := time.Duration(minutes) * time.Minute
		*scope.requeueAfter = 0
		assert.False(t, repairs.Allow())
		assert.Equal(t, delay, *scope.requeueAfter)
		wait(delay - time.Second)
		assert.False(t, repairs.Allow())
		wait(time.Second)
		assert.True(t, repairs.Allow())
		repairs.Count("")
	}

	assert.Equal(t, 1, repairsOf("shop", "more hosts").Count(""), "another change")
	assert.Equal(t, 1, repairsOf("again", "entry").Count(""), "a new object")
	scope.Member.Name = "clone"
	assert.Equal(t, 1, repairsOf("shop", "entry").Count(""), "the same UID in another cluster")
	assert.False(t, repairs.Allow())
	repairs.Reset()
	assert.True(t, repairs.Allow())
}
