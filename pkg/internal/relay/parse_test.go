package relay

import (
	"bytes"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAJoinTokenSurvivesBeingPasted(t *testing.T) {
	token := NewJoinToken("hub.example.com:443", "east", NewKey())
	word := token.Encode()
	assert.Regexp(t, `^[-_.a-zA-Z0-9]+$`, word)
	for _, pasted := range []string{word, "  " + word + "\r\n", byteOrderMark + word, word[:80] + "\n  " + word[80:]} {
		parsed, err := ParseJoinToken(pasted)
		require.NoError(t, err)
		assert.Equal(t, token, parsed)
	}
	for _, damaged := range []string{"", word[1:], word[:len(word)-10], word + "!"} {
		_, err := ParseJoinToken(damaged)
		require.ErrorContains(t, err, "warren cluster add --dial-out")
		assert.NotContains(t, err.Error(), word[20:40])
	}
}

func TestAddressesAreCleanedOrRefused(t *testing.T) {
	//nolint:gocritic // The blanks are as people paste them.
	for text, want := range map[string]string{
		" Hub.Example.COM.:0443\n": "hub.example.com:443", "[2001:DB8::1]:8444": "[2001:db8::1]:8444", "192.0.2.1:1": "192.0.2.1:1",
		"hub.example.com": "", "https://hub.example.com:443": "", ":443": "", "hub:0": "", "hub:65536": "", "hub/path:443": "", "me@hub:443": "",
	} {
		got, err := ParseAddress(text)
		assert.Equal(t, want, got, text)
		assert.Equal(t, want == "", err != nil, text)
	}
}

func TestAProxysPasswordIsNeverQuoted(t *testing.T) {
	proxy, err := ParseProxy("me:hunter2@proxy.example.com:3128\n")
	require.NoError(t, err)
	assert.Equal(t, "http://me:hunter2@proxy.example.com:3128", proxy.String())
	for _, malformed := range []string{"http://me:hunter2@proxy:port", "ftp://me:hunter2@proxy"} {
		_, err = ParseProxy(malformed)
		require.Error(t, err)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

func TestAMessagePastALimitIsRefusedBeforeItIsDecoded(t *testing.T) {
	_, err := Receive[Hello](bytes.NewReader([]byte{0xff, 0xff}))
	require.ErrorContains(t, err, "over the limit")

	var wire bytes.Buffer
	require.NoError(t, Send(&wire, Hello{Endorsements: make([]Endorsement, 200)}))
	_, err = Receive[Hello](&wire)
	require.ErrorContains(t, err, "over the limit")

	_, chain := renewals(MaxEndorsements)
	largest := Hello{Cluster: "east", JoinSecret: make([]byte, 32), Endorsements: chain, APIServer: APIServer{CA: make([]byte, 16<<10)}}
	require.NoError(t, Send(&wire, largest))
	received, err := Receive[Hello](&wire)
	require.NoError(t, err)
	assert.Equal(t, largest, received)
}

func FuzzJoinToken(f *testing.F) {
	f.Add(NewJoinToken("[::1]:443", "east", NewKey()).Encode())
	f.Add(tokenPrefix + "e30")
	f.Fuzz(func(t *testing.T, text string) {
		if token, err := ParseJoinToken(text); err == nil {
			again, err := ParseJoinToken(token.Encode())
			require.NoError(t, err)
			assert.Equal(t, token, again)
		}
	})
}

// FuzzHello gives the hub's decision whatever a stranger can send.
func FuzzHello(f *testing.F) {
	keys, chain := renewals(2)
	var seed bytes.Buffer
	require.NoError(f, Send(&seed, Hello{Cluster: "east", JoinSecret: []byte("guess"), Endorsements: chain}))
	f.Add(seed.Bytes())
	f.Add([]byte("\x00\x04null"))
	record := Record{Key: keys[0].Public(), JoinDigest: Digest(NewKey().Public()), JoinExpires: time.Now().Add(time.Hour)}
	stranger := NewKey().Public()
	f.Fuzz(func(t *testing.T, wire []byte) {
		if hello, err := Receive[Hello](bytes.NewReader(wire)); err == nil {
			_, _, err := record.Admit(hello, stranger, time.Now())
			require.ErrorIs(t, err, ErrUnknown)
		}
	})
}

// FuzzReply gives the hub whatever a hostile relay can answer.
func FuzzReply(f *testing.F) {
	f.Add([]byte("\x00\x1a{\"failure\":\"\\u001b[2J\\n!\"}"))
	f.Fuzz(func(t *testing.T, wire []byte) {
		if reply, err := Receive[Reply](bytes.NewReader(wire)); err == nil {
			assert.Regexp(t, `^[^\x00-\x1f\x7f]{0,400}$`, plain(reply.Failure))
		}
	})
}
