package agent

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"golang.ngrok.com/ngrok/v2"
	clocktesting "k8s.io/utils/clock/testing"

	ngrokv1alpha1 "github.com/warren-operator/warren/pkg/apis/ngrok/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/ngrok/trafficpolicy"
	"github.com/warren-operator/warren/pkg/internal/podcache"
)

// fakeListener notes that it was closed.
type fakeListener struct {
	ngrok.EndpointListener

	closed bool
}

func (l *fakeListener) Close() error {
	l.closed = true
	return nil
}

// watchedEdge refuses every bind, and notes whether an earlier listener was still open at the time.
type watchedEdge struct {
	ngrok.Agent

	earlier    *fakeListener
	overlapped bool
}

func (w *watchedEdge) Listen(context.Context, ...ngrok.EndpointOption) (ngrok.EndpointListener, error) {
	w.overlapped = w.overlapped || !w.earlier.closed
	return nil, assert.AnError
}

func TestABindWithoutTheRulesOfItsAccessPolicyIsNotKept(t *testing.T) {
	rulesOf := func(policy string) string {
		return trafficpolicy.AccessRules(true, trafficpolicy.Rule{Name: policy, Action: "oauth"}).String()
	}
	staff, admins := rulesOf("staff"), rulesOf("admins")
	for name, tc := range map[string]struct {
		served, wanted  string
		readErr         error
		noSession       bool
		stays, overlaps bool
	}{
		"public, and a Secret is awaited":         {wanted: staff, readErr: podcache.ErrPending},
		"public, and there is no session":         {wanted: staff, noSession: true},
		"public, and ngrok refuses":               {wanted: staff},
		"other rules, and a Secret is awaited":    {served: admins, wanted: staff, readErr: podcache.ErrPending},
		"other rules, and ngrok refuses":          {served: admins, wanted: staff, overlaps: true},
		"the same rules, and a Secret is awaited": {served: staff, wanted: staff, readErr: podcache.ErrPending, stays: true},
		"no policy, and there is no session":      {noSession: true, stays: true},
	} {
		t.Run(name, func(t *testing.T) {
			admit := func(policy string) *ngrokv1alpha1.Admission {
				admission := &ngrokv1alpha1.Admission{URL: "https://wiki.test", TrafficPolicy: policy}
				admission.Upstream.URL = "http://wiki:80"
				return admission
			}
			config, edge := &Config{Clock: clocktesting.NewFakeClock(time.Now())}, &watchedEdge{earlier: &fakeListener{}}
			s := &session{config: config, sdk: edge, ctx: t.Context()}
			e := newEndpoint(config, newMetrics(), "wiki", func() {})
			e.lastGood, e.report.URL = &route{admission: admit(tc.served)}, "https://wiki.test"
			e.bound = &boundURL{session: s, listener: edge.earlier, pooled: true}
			if tc.noSession {
				s = nil
			}

			e.sync(&desiredEndpoint{admission: admit(tc.wanted), readErr: tc.readErr}, s, 0)

			assert.Equal(t, tc.stays, !edge.earlier.closed, "it is bound")
			assert.Equal(t, tc.stays, e.report.URL != "", "it is reported as bound")
			assert.Equal(t, tc.overlaps, edge.overlapped, "it was bound while the next bind was tried")
		})
	}
}
