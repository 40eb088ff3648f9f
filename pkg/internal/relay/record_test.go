package relay

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
)

// renewals returns keys of which each endorses the next.
func renewals(count int) (keys []Key, chain []Endorsement) {
	keys = []Key{NewKey()}
	for i := range count {
		keys = append(keys, NewKey())
		chain = append(chain, keys[i].Endorse(keys[i+1].Public()))
	}
	return keys, chain
}

func TestWhoIsAdmitted(t *testing.T) {
	now := time.Date(2030, time.March, 1, 0, 0, 0, 0, time.UTC)
	keys, chain := renewals(MaxEndorsements + 1)
	stranger, secret := NewKey(), []byte("secret")
	invited := Record{JoinDigest: Digest(secret), JoinExpires: now.Add(time.Second)}
	lapsed := Record{JoinDigest: Digest(secret), JoinExpires: now}
	joined := func(r Record) Record {
		r.Key = keys[0].Public()
		return r
	}
	misattributed := stranger.Endorse(keys[1].Public())
	misattributed.Old = keys[0].Public()

	for name, c := range map[string]struct {
		record Record
		hello  Hello
		key    Key
		want   Admission
		err    error
	}{
		"a join token":                       {invited, Hello{JoinSecret: secret}, keys[0], Joining, nil},
		"a join token, over an earlier key":  {joined(invited), Hello{JoinSecret: secret}, stranger, Joining, nil},
		"another token":                      {invited, Hello{JoinSecret: []byte("guess")}, keys[0], Known, ErrUnknown},
		"the stored digest as the token":     {invited, Hello{JoinSecret: invited.JoinDigest}, keys[0], Known, ErrUnknown},
		"an expired token":                   {lapsed, Hello{JoinSecret: secret}, keys[0], Known, ErrExpired},
		"no token, at an empty record":       {Record{}, Hello{}, keys[0], Known, ErrUnknown},
		"the key":                            {joined(Record{}), Hello{}, keys[0], Known, nil},
		"the key, beside an expired token":   {joined(lapsed), Hello{JoinSecret: secret}, keys[0], Known, nil},
		"another key":                        {joined(Record{}), Hello{}, stranger, Known, ErrUnknown},
		"a renewed key":                      {joined(Record{}), Hello{Endorsements: chain[:1]}, keys[1], Renewing, nil},
		"a key that is many renewals ahead":  {joined(Record{}), Hello{Endorsements: chain[:MaxEndorsements]}, keys[MaxEndorsements], Renewing, nil},
		"too many renewals":                  {joined(Record{}), Hello{Endorsements: chain}, keys[MaxEndorsements+1], Known, ErrUnknown},
		"a gap in the renewals":              {joined(Record{}), Hello{Endorsements: []Endorsement{chain[0], chain[2]}}, keys[3], Known, ErrUnknown},
		"another key's endorsement":          {joined(Record{}), Hello{Endorsements: chain[:1]}, stranger, Known, ErrUnknown},
		"an endorsement by another key":      {joined(Record{}), Hello{Endorsements: []Endorsement{misattributed}}, keys[1], Known, ErrUnknown},
		"a key that has been replaced":       {Record{Key: keys[2].Public()}, Hello{Endorsements: chain[:1]}, keys[1], Known, ErrUnknown},
		"a second renewal within the minute": {joined(Record{RenewedAt: now}), Hello{Endorsements: chain[:1]}, keys[1], Known, ErrTooSoon},
		"a renewal that names a damaged key": {Record{Key: []byte{1}}, Hello{Endorsements: []Endorsement{{Old: []byte{1}}}}, keys[1], Known, ErrUnknown},
	} {
		t.Run(name, func(t *testing.T) {
			next, admission, err := c.record.Admit(c.hello, c.key.Public(), now)
			require.ErrorIs(t, err, c.err)
			assert.Equal(t, c.want, admission)
			if err != nil {
				assert.Equal(t, c.record, next)
				return
			}
			assert.Equal(t, c.key.Public(), next.Key)
			_, _, err = next.Admit(c.hello, NewKey().Public(), now)
			assert.Error(t, err, "the same Hello admits no second key")
		})
	}
}

func TestAClusterIsDialledUntilItsRelayHasJoined(t *testing.T) {
	secret := &corev1.Secret{}
	dialsOut := func(record Record) bool {
		require.NoError(t, record.WriteTo(secret))
		_, does := DialsOut(secret)
		return does
	}
	assert.True(t, dialsOut(Record{}))
	secret.Data[v1alpha1.KubeconfigKey] = []byte("from before")
	assert.False(t, dialsOut(Record{}))
	assert.True(t, dialsOut(Record{Key: NewKey().Public()}))
}
