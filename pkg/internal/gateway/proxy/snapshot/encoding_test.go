package snapshot

import (
	"bytes"
	"compress/gzip"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	mathrand "math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var sample = &Snapshot{
	Listeners: []Listener{{Name: "web", Port: 80, Attachments: []Attachment{{Hostnames: []string{""}}}}},
	Routes: []Route{{Name: "HTTPRoute/shop/cart", Rules: []Rule{{
		Matches:  []Match{{Prefix: "/", Headers: []Field{{Name: "x", Text: Text{Value: `"<é>`}}}}},
		Filters:  Filters{Rewrite: Rewrite{Prefix: new("")}},
		Backends: []Backend{{Weight: 1, Target: &Target{Source: Source{Namespace: "shop", Service: "cart"}}}, {}},
	}}}},
}

func TestASnapshotSurvivesEncoding(t *testing.T) {
	stored, err := Encode(sample)
	require.NoError(t, err)
	decoded, err := Decode(stored)
	require.NoError(t, err)
	assert.Equal(t, sample, decoded)

	for end := range stored {
		_, err := Decode(stored[:end])
		require.Error(t, err, "the first %d of %d bytes", end, len(stored))
	}
}

func TestAnySequenceOfSnapshotsIsPlainJSONAndSurvivesReusedCoders(t *testing.T) {
	var (
		encoder Encoder
		decoder Decoder
		s       Snapshot
	)
	random := mathrand.New(mathrand.NewPCG(1, 2))
	for step := range 200 {
		s.Listeners = [][]Listener{nil, sample.Listeners}[random.IntN(2)]
		if i := random.IntN(len(s.Routes) + 1); i < len(s.Routes) && random.IntN(3) > 0 {
			s.Routes = slices.Delete(s.Routes, i, i+1)
		} else {
			rules := []Rule{{Matches: []Match{{Prefix: fmt.Sprint("/\n]}\n", step)}}}}
			s.Routes = slices.Insert(s.Routes, i, Route{Name: fmt.Sprint(random.IntN(3)), Rules: rules[:random.IntN(2)]})
		}
		want, err := json.Marshal(&s)
		require.NoError(t, err)

		stored, err := encoder.Encode(&s)
		require.NoError(t, err)
		zipped, err := gzip.NewReader(bytes.NewReader(stored))
		require.NoError(t, err)
		plain, err := io.ReadAll(zipped)
		require.NoError(t, err)
		require.JSONEq(t, string(want), string(plain), "a proxy of an earlier release reads it as one JSON value")

		// The previous release stored it on one line.
		decoded, err := decoder.Decode([][]byte{stored, stored, compress(t, string(want))}[random.IntN(3)])
		require.NoError(t, err)
		got, err := json.Marshal(decoded)
		require.NoError(t, err)
		require.JSONEq(t, string(want), string(got))
	}
}

func compress(t *testing.T, plain string) []byte {
	var stored bytes.Buffer
	zipper := gzip.NewWriter(&stored)
	_, err := zipper.Write([]byte(plain))
	require.NoError(t, errors.Join(err, zipper.Close()))
	return stored.Bytes()
}

func TestAFieldOfALaterReleaseIsRefused(t *testing.T) {
	const route = `{"rules": [{"filters": {"authenticate": true}}]}`
	for _, plain := range []string{`{"routes": [` + route + `]}`, "{\"routes\":[\n" + route + "\n]}", "{\"authenticate\":true,\"routes\":[\n{}\n]}"} {
		_, err := Decode(compress(t, plain))
		require.ErrorContains(t, err, "authenticate", plain)
	}
}

func TestASnapshotThatDoesNotFitIsNotCut(t *testing.T) {
	var large Snapshot
	for range 70_000 {
		large.Routes = append(large.Routes, Route{Name: rand.Text()})
	}
	_, err := Encode(&large)
	assert.ErrorIs(t, err, ErrTooLarge)
}

func TestAnExpressionMustMatchTheWholeValue(t *testing.T) {
	regex, err := Text{Value: "a|b", Regex: true}.Compile()
	require.NoError(t, err)
	assert.True(t, regex.MatchString("b"))
	assert.False(t, regex.MatchString("ab"))

	_, err = Text{Value: "a)|(b", Regex: true}.Compile()
	assert.Error(t, err)
}

func FuzzDecode(f *testing.F) {
	stored, err := Encode(sample)
	require.NoError(f, err)
	f.Add(stored)
	f.Fuzz(func(t *testing.T, stored []byte) {
		if decoded, err := Decode(stored); err == nil {
			_, err = Encode(decoded)
			require.NoError(t, err)
		}
	})
}

func TestOnlyAnUnknownFieldCallsForAnUpgrade(t *testing.T) {
	for text, want := range map[string]bool{`{"ofALaterRelease": true}`: true, `{"listeners": 1}`: false} {
		_, err := new(Decoder).read(strings.NewReader(text))
		require.Error(t, err)
		assert.Equal(t, want, Report{Error: err.Error()}.NeedsUpgrade(), text)
	}
}
