package rig

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestStampsAreReadFromTheUserAgent(t *testing.T) {
	stamp, err := ParseStamp("warren/v1.2.3 (cluster=east; replica=a-x7; epoch=4; admitted=1500)")
	require.NoError(t, err)
	assert.Equal(t, Stamp{Cluster: "east", Replica: "a-x7", Epoch: 4, Admitted: time.Unix(0, 1500)}, stamp)

	_, err = ParseStamp("warren/v1.2.3")
	require.ErrorContains(t, err, "no stamp")
}

func TestOnlyInterleavedWritersFailTheCheck(t *testing.T) {
	write := func(cluster, replica string, epoch, second int64) Stamp {
		return Stamp{Cluster: cluster, Replica: replica, Epoch: epoch, Admitted: time.Unix(second, 0)}
	}
	for name, tc := range map[string]struct {
		stamps []Stamp
		want   assert.ErrorAssertionFunc
	}{
		"a handover and back":       {[]Stamp{write("east", "a", 1, 1), write("east", "b", 2, 2), write("east", "a", 3, 3)}, assert.NoError},
		"a write that landed late":  {[]Stamp{write("east", "b", 2, 2), write("east", "a", 1, 1)}, assert.NoError},
		"two clusters":              {[]Stamp{write("east", "a", 2, 1), write("west", "b", 1, 2)}, assert.NoError},
		"a deposed owner writes on": {[]Stamp{write("east", "a", 1, 1), write("east", "b", 2, 2), write("east", "a", 1, 3)}, assert.Error},
		"two replicas in one epoch": {[]Stamp{write("east", "a", 1, 1), write("east", "b", 1, 2)}, assert.Error},
	} {
		t.Run(name, func(t *testing.T) { tc.want(t, CheckOneWriter(tc.stamps)) })
	}
}
