package main

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestFloodsAreComparedOnlyIfBothKeptTheirRate(t *testing.T) {
	flood := func(p99 time.Duration, rate float64) flooded { return flooded{sample{waits: waits{p99}}, rate} }
	assert.Equal(t, met, floodRow(flood(20, floodRate), flood(30, floodRate)).verdict)
	assert.Equal(t, missed, floodRow(flood(20, floodRate), flood(31, floodRate)).verdict)
	assert.Equal(t, inconclusive, floodRow(flood(20, floodRate), flood(30, 0.9*floodRate)).verdict)
	assert.Equal(t, inconclusive, floodRow(flood(20, 0.9*floodRate), flood(30, floodRate)).verdict)
}
