package fairqueue

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"k8s.io/apimachinery/pkg/types"
)

func TestAReconcileLearnsWhenItsRequestWasFirstAddedAndWhetherByAChange(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q, req, first := New(1), request("a1"), time.Now()
		q.AddBacklog(req)
		<-time.After(time.Second)
		q.AddChange(req)
		q.Add(req)
		assert.Equal(t, 1, q.Depths()["a"])
		q.Get()

		again := time.Now()
		q.Add(req)
		assert.Equal(t, QueueInfo{Since: first, Changed: true, urgent: true}, QueueInfoFrom(q.IntoContext(t.Context(), req)))
		<-time.After(time.Second)
		q.Done(req)
		q.Get()
		assert.Equal(t, QueueInfo{Since: again, urgent: true}, QueueInfoFrom(q.IntoContext(t.Context(), req)))
	})
}

func TestAReconcileCanQueueAnotherObjectOfItsClusterEvenAfterItHasEnded(t *testing.T) {
	q := New(1)
	q.Add(request("a1"))
	req, _ := q.Get()
	enqueue := EnqueueFuncFrom(q.IntoContext(t.Context(), req))
	q.Done(req)

	enqueue(types.NamespacedName{Name: "2"})

	assert.Equal(t, "a2", drain(q))
}
