package contract_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	ngrokv1alpha1 "github.com/warren-operator/warren/pkg/apis/ngrok/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/ngrok/agent/contract"
	"github.com/warren-operator/warren/pkg/internal/podreport"
)

func TestOneServingReplicaIsEnough(t *testing.T) {
	endpoint := endpointWith(t, "{}")
	endpoint.Status.Admitted = &ngrokv1alpha1.Admission{URL: "https://new"}
	current := contract.Revision(endpoint.Status.Admitted)
	says := func(revision, url string, reason contract.Reason) contract.Report {
		report := contract.EndpointReport{Revision: revision, URL: url}
		if reason != "" {
			report.Problem = &contract.Problem{Reason: reason}
		}
		return contract.Report{Endpoints: map[types.UID]contract.EndpointReport{endpoint.UID: report}}
	}
	standby, offline := says(current, "", contract.URLInUse), contract.Report{Problem: &contract.Problem{Reason: contract.EdgeUnreachable}}

	for name, tc := range map[string]struct {
		live   []contract.Report
		reason contract.Reason
		urls   []string
	}{
		"no replica":          {nil, contract.WaitingForAgent, nil},
		"one of three serves": {[]contract.Report{offline, standby, says(current, "https://new", "")}, "", []string{"https://new"}},
		"behind":              {[]contract.Report{says("earlier", "https://old", "")}, contract.WaitingForAgent, []string{"https://old"}},
		"change refused":      {[]contract.Report{standby, says(current, "https://old", contract.NotReserved)}, contract.NotReserved, []string{"https://old"}},
		"held by a stranger":  {[]contract.Report{offline, standby}, contract.URLInUse, nil},
		"not connected":       {[]contract.Report{offline}, contract.EdgeUnreachable, nil},
	} {
		summary := contract.Summarize(endpoint, tc.live)
		assert.Equal(t, tc.urls, summary.URLs, name)
		assert.Equal(t, slices.Contains(tc.urls, "https://old"), slices.Contains(summary.FormerURLs, "https://old"), name)
		if tc.reason == "" {
			assert.Nil(t, summary.Problem, name)
		} else if assert.NotNil(t, summary.Problem, name) {
			assert.Equal(t, tc.reason, summary.Problem.Reason, name)
		}
	}
}

// Agents of earlier releases write this form, and hubs of earlier releases read it.
func TestTheStoredFormOfAReportIsStable(t *testing.T) {
	const stored = `{"renewed":"2026-03-01T12:00:00Z","validSeconds":20,"problem":{"reason":"EdgeUnreachable","message":"no route"},` +
		`"endpoints":{"1":{"revision":"r","url":"https://a.b","problem":{"reason":"URLInUse","message":"taken"}}}}`
	noon := time.Date(2026, time.March, 1, 12, 0, 0, 0, time.UTC)

	reports := new(podreport.Reader[contract.Report]).Observe(&corev1.ConfigMap{Data: map[string]string{"a": stored}}, noon)

	assert.Equal(t, 20*time.Second, reports.Recheck)
	assert.Equal(t, []contract.Report{{
		Problem: &contract.Problem{Reason: contract.EdgeUnreachable, Message: "no route"},
		Endpoints: map[types.UID]contract.EndpointReport{
			"1": {Revision: "r", URL: "https://a.b", Problem: &contract.Problem{Reason: contract.URLInUse, Message: "taken"}},
		},
	}}, reports.Live)
}
