package spoke

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"

	"github.com/warren-operator/warren/pkg/internal/relay"
)

func TestAKeyIsRenewedOnlyWhileTheHubCanLearnOfIt(t *testing.T) {
	now, hub := time.Now(), relay.NewKey()
	token := relay.NewJoinToken("hub.example.com:443", "east", hub)
	none := readIdentity(&corev1.Secret{})
	require.True(t, none.isDue(token, false, now))
	first := none.successor(token, now)

	assert.False(t, first.isDue(token, true, now.Add(keyLifetime-time.Hour)))
	assert.True(t, first.isDue(token, true, now.Add(keyLifetime+time.Hour)))
	assert.False(t, first.isDue(token, false, now.AddDate(5, 0, 0)))
	assert.True(t, first.isDue(relay.NewJoinToken("hub.example.com:443", "east", hub), false, now))
}

func TestAHubFromAYearsOldBackupStillAdmitsTheRelay(t *testing.T) {
	now, token := time.Now(), relay.NewJoinToken("hub.example.com:443", "east", relay.NewKey())
	history := []*identity{readIdentity(&corev1.Secret{}).successor(token, now)}
	for i := range 3 * relay.MaxEndorsements {
		history = append(history, history[i].successor(token, now))
	}
	current := history[len(history)-1]
	admit := func(renewalsAgo int) error {
		backup := relay.Record{Key: history[len(history)-1-renewalsAgo].key.Public()}
		_, _, err := backup.Admit(relay.Hello{Endorsements: current.Endorsements}, current.key.Public(), now)
		return err
	}
	require.NoError(t, admit(relay.MaxEndorsements))
	require.ErrorIs(t, admit(relay.MaxEndorsements+1), relay.ErrUnknown)
}

func TestAnAPIServerThatDoesNotAnswerInTimeGivesNoKey(t *testing.T) {
	pod, err := New(&rest.Config{Host: "https://127.0.0.1:1"}, "relay", clock.RealClock{})
	require.NoError(t, err)
	late, cancel := context.WithTimeout(t.Context(), 0)
	defer cancel()
	_, err = pod.loadIdentity(late, relay.JoinToken{}, false)
	require.ErrorIs(t, err, context.DeadlineExceeded)
}

func FuzzSettings(f *testing.F) {
	f.Add(relay.NewJoinToken("hub.example.com:443", "east", relay.NewKey()).Encode()+"\r\n", " warren\n", "me:hunter2@proxy:3128")
	f.Fuzz(func(t *testing.T, token, account, proxy string) {
		parsed, err := parseSettings(&corev1.Secret{Data: map[string][]byte{
			relay.SettingJoinToken: []byte(token), relay.SettingServiceAccount: []byte(account), relay.SettingProxy: []byte(proxy),
		}})
		if err == nil {
			assert.Regexp(t, `^[-.a-z0-9]+$`, parsed.serviceAccount)
			assert.NotEmpty(t, parsed.token.Secret)
		}
	})
}
