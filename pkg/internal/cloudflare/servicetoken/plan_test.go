package servicetoken

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	cloudflareapi "github.com/warren-operator/warren/pkg/internal/cloudflare/api"
)

func TestWhatATokenNeedsNext(t *testing.T) {
	type token = cloudflareapi.ServiceToken
	type facts struct {
		spec v1alpha1.ServiceToken
		kept record
		all  []token
		now  time.Time
	}
	issuedAt, others := time.Date(2026, time.January, 1, 0, 0, 0, 0, time.UTC), slices.Repeat([]token{{ID: "other", Name: "other"}}, 49)
	due := issuedAt.Add(defaultDuration - defaultOverlap)
	for name, tc := range map[string]struct {
		change  func(*facts)
		want    step
		surplus int
		isFull  bool
	}{
		"it is current":                       {change: func(f *facts) { f.now = due.Add(-time.Second) }},
		"it was renamed in the dashboard":     {change: func(f *facts) { f.all[0].Name = "ours" }},
		"its overlap begins":                  {change: func(f *facts) { f.now = due }, want: stepRotate},
		"it was shortened in the dashboard":   {change: func(f *facts) { f.all[0].ExpiresAt = f.now.Add(time.Hour) }, want: stepRotate},
		"the policy has shortened it":         {change: func(f *facts) { f.spec.Duration = &metav1.Duration{Duration: 2 * time.Hour} }, want: stepRotate},
		"an overlap is half at most":          {change: func(f *facts) { f.spec.Overlap = &metav1.Duration{Duration: 2 * defaultDuration} }},
		"someone else has rotated it":         {change: func(f *facts) { f.all[0].SecretVersion++ }, want: stepRotate},
		"a rotation went unanswered":          {change: func(f *facts) { f.kept.Rotating = true }, want: stepRotate},
		"its creation went unanswered":        {change: func(f *facts) { f.kept = record{} }, want: stepRotate},
		"a second creation landed late":       {change: func(f *facts) { f.all = append([]token{{ID: "late", Name: "warren"}}, f.all...) }, surplus: 1},
		"it is gone, and there is room":       {change: func(f *facts) { f.all = others }, want: stepCreate},
		"it is gone, and there is no room":    {change: func(f *facts) { f.all = slices.Concat(others, others[:1]) }, isFull: true},
		"a full account rotates all the same": {change: func(f *facts) { f.all, f.now = append(f.all, others...), due }, want: stepRotate},
	} {
		f := facts{
			kept: record{ID: "id", ClientSecret: "secret", SecretVersion: 1, IssuedAt: issuedAt}, now: issuedAt.Add(time.Hour),
			all: []token{{ID: "id", Name: "warren", SecretVersion: 1, ExpiresAt: issuedAt.Add(defaultDuration)}},
		}
		tc.change(&f)

		p := decide(f.spec, f.kept, "warren", f.all, f.now)

		assert.Equal(t, tc.want, p.step, name)
		assert.Equal(t, tc.isFull, p.err != nil, name)
		assert.Len(t, p.surplus, tc.surplus, name)
		assert.NotContains(t, p.surplus, p.token, name)
	}
}
