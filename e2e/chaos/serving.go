package main

import (
	"errors"
	"fmt"
	"sync"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/warren-operator/warren/e2e/internal/sim"
)

var errLost = errors.New("something that was serving was deleted or changed unasked")

// servingWatch finds damage that Warren goes on to repair, which a look at the final state would miss. It
// holds facts, such as a record's ID and content, about things that no user will ask to change.
type servingWatch struct {
	// facts returns all that is so at the providers now.
	facts func() []string

	mu     sync.Mutex
	kept   sets.Set[string]
	losses []error
}

func newServingWatch(facts func() []string) *servingWatch {
	return &servingWatch{facts: facts, kept: sets.New[string]()}
}

// keep demands that the facts stay true until they are released.
func (w *servingWatch) keep(facts ...string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.kept.Insert(facts...)
}

// release is called before a user asks for a change.
func (w *servingWatch) release(fact string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.kept.Delete(fact)
}

// check runs after each write to a provider.
func (w *servingWatch) check(after sim.Call) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.kept) == 0 {
		return // The spoke may not even have its accounts yet.
	}
	for _, fact := range sets.List(w.kept.Difference(sets.New(w.facts()...))) {
		w.kept.Delete(fact)
		w.losses = append(w.losses, lossOf(fact, "at "+after.Time.Format("15:04:05.000")+", after "+after.String()))
	}
}

// lose records a loss that the providers' state does not show.
func (w *servingWatch) lose(fact, how string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.losses = append(w.losses, lossOf(fact, how))
}

func lossOf(fact, how string) error { return fmt.Errorf("%w: %s, %s", errLost, fact, how) }

func (w *servingWatch) err() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return errors.Join(w.losses...)
}

// watchProviders has each call to a provider checked before its caller hears the reply.
func (w *world) watchProviders(shared *sharedZone) {
	checkServing := func(call sim.Call) {
		if call.IsWrite() {
			for _, s := range w.spokes {
				s.serving.check(call)
			}
		}
	}
	w.hub.Ngrok.BeforeReply(checkServing)
	w.hub.Cloudflare.BeforeReply(func(call sim.Call) {
		shared.check(call)
		checkServing(call)
	})
}

func (w *world) losses() (err error) {
	for _, name := range spokeNames {
		err = errors.Join(err, w.spokes[name].serving.err())
	}
	return errors.Join(err, w.protected.err())
}
