package e2e

import (
	"fmt"
	"io"
	"net/http"
	"path"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/warren-operator/warren/e2e/internal/rig"
	warrenv1alpha1 "github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
)

// floodPieces pass every limit, and keep a flood finite where one is missing.
const floodPieces = 200

// Each of these takes about a megabyte of the hub's memory. The ports are far quicker to send.
var (
	padding   = strings.Repeat("x", 1<<20)
	manyPorts = strings.Repeat("{},", 10_000) + "{}"
)

// flood sends a start and then pieces, and never finishes the reply.
func flood(w http.ResponseWriter, r *http.Request, start string, piece func(n int) string) {
	w.Header().Set("Content-Type", "application/json")
	_, err := io.WriteString(w, start)
	for n := 0; n < floodPieces && err == nil; n++ {
		_, err = io.WriteString(w, piece(n))
	}
	<-r.Context().Done()
}

// afterEmptyList answers a list with no Services, and the watch that follows with answer.
func afterEmptyList(answer http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if rig.IsWatch(r) {
			answer(w, r)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, `{"apiVersion":"v1","kind":"ServiceList","metadata":{"resourceVersion":"1"}}`)
	}
}

// floods are answers to requests for Services, by the limit that each passes.
var floods = map[string]http.HandlerFunc{
	"the replies being read from it passed the limit of 64 MiB": func(w http.ResponseWriter, r *http.Request) {
		flood(w, r, `{"kind":"`, func(int) string { return padding })
	},
	"one watch event passed the limit of 8 MiB": afterEmptyList(func(w http.ResponseWriter, r *http.Request) {
		flood(w, r, `{"type":"`, func(int) string { return padding })
	}),
	"the objects cached for it passed the limit of 128 MiB": afterEmptyList(func(w http.ResponseWriter, r *http.Request) {
		namespace := path.Base(path.Dir(r.URL.Path))
		flood(w, r, "", func(n int) string {
			return fmt.Sprintf(`{"type":"ADDED","object":{"apiVersion":"v1","kind":"Service","metadata":{"namespace":%q,"name":"s%d"},"spec":{"ports":[%s]}}}`, namespace, n, manyPorts)
		})
	}),
}

func TestASpokeThatSendsTooMuchStopsAloneAndItsConditionNamesTheLimit(t *testing.T) {
	t.Parallel()
	for limit, answer := range floods {
		t.Run(limit, func(t *testing.T) {
			t.Parallel()
			s := newStory(t, "a")
			west, east := s.join("west", westServer), s.newSpoke("east", eastServer)
			proxy := east.newProxy("")
			proxy.Impair(rig.Impairment{Only: func(r *http.Request) bool { return strings.HasSuffix(r.URL.Path, "/services") }, Answer: answer})

			east.register(east.account.At(proxy.URL).Kubeconfig())

			assert.Contains(t, east.awaitDisconnected(warrenv1alpha1.ReasonLimitExceeded), limit)
			west.expectServed()
			east.switchTo(east.account)
			east.awaitConnected()
			east.expectServed()
		})
	}
}
