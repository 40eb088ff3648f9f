package rig

import (
	"encoding/json"
	"net/http"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Impairment is something wrong with the way through a Proxy. Several add up.
type Impairment struct {
	// Only picks the requests that suffer. Nil picks all.
	Only func(*http.Request) bool

	// Hang keeps requests and replies back until the impairment is lifted.
	Hang bool
	// Delay keeps each request, and each piece of a reply, back for a while.
	Delay time.Duration
	// SpareReplies keeps only requests back, so that a round trip takes longer by exactly the Delay.
	SpareReplies bool
	// OutliveClient passes a request on even if its client has given up meanwhile.
	OutliveClient bool

	// Refuse answers with this HTTP status, and ends the requests in progress.
	Refuse int
	// Drop is like Refuse, with no answer at all.
	Drop bool
	// Answer is like Refuse, with a reply of its own making.
	Answer http.HandlerFunc
	// SpareOpen leaves the requests in progress alone, as a server that is shedding load does.
	SpareOpen bool

	// DropBookmarks leaves the bookmarks out of new watches.
	DropBookmarks bool
}

// IsWrite says whether a request to an API server may change something.
func IsWrite(r *http.Request) bool { return r.Method != http.MethodGet }

// IsWatch says whether a request to an API server is a watch.
func IsWatch(r *http.Request) bool { return r.URL.Query().Get("watch") == "true" }

type activeImpairment struct {
	Impairment
	lifted chan struct{}
}

// Impair applies an impairment until lift is called.
func (p *Proxy) Impair(impairment Impairment) (lift func()) {
	active := &activeImpairment{Impairment: impairment, lifted: make(chan struct{})}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.impairments = append(p.impairments, active)
	for request, end := range p.open {
		if active.rejects() && !active.SpareOpen && active.affects(request) {
			end()
		}
	}
	return func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.impairments = slices.DeleteFunc(p.impairments, func(i *activeImpairment) bool { return i == active })
		close(active.lifted)
	}
}

func (p *Proxy) impairmentsOf(r *http.Request) []*activeImpairment {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(p.impairments), func(i *activeImpairment) bool { return !i.affects(r) })
}

func (i Impairment) affects(r *http.Request) bool { return i.Only == nil || i.Only(r) }

func (i Impairment) rejects() bool { return i.Drop || i.Refuse != 0 || i.Answer != nil }

func (i Impairment) reject(w http.ResponseWriter, r *http.Request) {
	if i.Answer != nil {
		i.Answer(w, r)
		return
	}
	if i.Drop {
		panic(http.ErrAbortHandler)
	}
	status := apierrors.NewGenericServerResponse(i.Refuse, "", schema.GroupResource{}, "", http.StatusText(i.Refuse), 0, false).Status()
	status.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(i.Refuse)
	if err := json.NewEncoder(w).Encode(status); err != nil {
		panic(http.ErrAbortHandler)
	}
}
