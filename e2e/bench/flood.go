package main

import (
	"context"
	"time"
)

const (
	// floodRate is in changes a second. About 120 that are served fill two cores, the healthy cluster's included.
	floodRate    = 60
	floodClasses = 100
	// floodTolerance is how far below floodRate a flood may fall and still be compared with another.
	floodTolerance = 0.02
)

// flooded is what the probes of a healthy cluster saw beside a flood.
type flooded struct {
	sample
	// rate is how many changes a second the flood's API server took.
	rate float64
}

func (f flooded) keptRate() bool { return f.rate >= floodRate*(1-floodTolerance) }

// sampleBesideFlood floods a spoke that has floodClasses classes.
func (ps probes) sampleBesideFlood(ctx context.Context, s *spoke, window time.Duration) (result flooded, err error) {
	result.sample, err = ps.sampleDuring(ctx, latencyProbePeriod, func(ctx context.Context) (err error) {
		result.rate, err = s.flood(ctx, window)
		return err
	})
	return result, err
}

// flood sends changes on a fixed schedule, catches up if it falls behind, and
// waits for no results. It returns how many changes a second it made.
func (s *spoke) flood(ctx context.Context, window time.Duration) (float64, error) {
	started, changes := time.Now(), int(floodRate*window.Seconds())
	err := inParallel(ctx, changes, func(ctx context.Context, i int) error {
		due := started.Add(time.Duration(i) * time.Second / floodRate)
		if err := observe(ctx, time.Until(due)); err != nil {
			return err
		}
		return s.revise(ctx, className(i%floodClasses), i)
	})
	return float64(changes) / time.Since(started).Seconds(), err
}
