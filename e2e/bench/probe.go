package main

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
)

// probe changes one object over and over, and times each change until it is in effect.
type probe struct {
	spoke  *spoke
	object string
	// change gives the object a state that it has not had before.
	change   func(ctx context.Context, revision int) error
	revision int

	answered chan time.Time
	// hurried has the next change made without waiting for its turn.
	hurried chan struct{}

	mu sync.Mutex
	// effects are those seen so far. Only one change is unanswered at a
	// time, so a new effect can only be the answer to it.
	effects map[string]bool
}

type probes []*probe

func newProbe(s *spoke, object string, change func(ctx context.Context, revision int) error) *probe {
	return &probe{
		spoke: s, object: object, change: change,
		answered: make(chan time.Time, 1), hurried: make(chan struct{}, 1), effects: map[string]bool{},
	}
}

// see tells the probe what is in effect now.
func (p *probe) see(effect string) {
	now := time.Now()
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.effects[effect] {
		p.effects[effect] = true
		p.answered <- now
	}
}

// hurry has the probe make a change now, or as soon as its last one is answered.
func (p *probe) hurry() {
	select {
	case p.hurried <- struct{}{}:
	default:
	}
}

func (p *probe) awaitAnswer(ctx context.Context) (time.Time, error) {
	select {
	case at := <-p.answered:
		return at, nil
	case <-time.After(patience):
		return time.Time{}, fmt.Errorf("a change to %s in %s had no result in %s", p.object, p.spoke.name, patience)
	case <-ctx.Done():
		return time.Time{}, context.Cause(ctx)
	}
}

// awaitAnswers waits until each probe's newly created object is in effect.
func (ps probes) awaitAnswers(ctx context.Context) error {
	for _, p := range ps {
		if _, err := p.awaitAnswer(ctx); err != nil {
			return err
		}
	}
	return nil
}

// during has each probe make a change every period, out of step with the others,
// for as long as event runs. It returns once every change has had its result.
func (ps probes) during(ctx context.Context, period time.Duration, event func(context.Context) error) (waits, error) {
	all := make([]waits, len(ps))
	over := make(chan struct{})
	group, probeCtx := errgroup.WithContext(ctx)
	for i, p := range ps {
		group.Go(func() (err error) {
			if err := observe(probeCtx, period*time.Duration(i)/time.Duration(len(ps))); err != nil {
				return err
			}
			all[i], err = p.repeat(probeCtx, period, over)
			return err
		})
	}
	group.Go(func() error {
		defer close(over)
		return event(ctx)
	})
	err := group.Wait()
	return slices.Concat(all...), err
}

func (p *probe) repeat(ctx context.Context, period time.Duration, over <-chan struct{}) (waits, error) {
	var all waits
	ticks := time.NewTicker(period)
	defer ticks.Stop()
	for {
		p.revision++
		sent := time.Now()
		if err := p.change(ctx, p.revision); err != nil {
			return nil, err
		}
		answered, err := p.awaitAnswer(ctx)
		if err != nil {
			return nil, err
		}
		all = append(all, answered.Sub(sent))
		select {
		case <-over:
			return all, nil
		case <-ticks.C:
		case <-p.hurried:
		}
	}
}
