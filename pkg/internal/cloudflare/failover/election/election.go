// Package election decides which of a shared hostname's candidates serves it.
//
// The hostname's claim lists the candidates. Whichever replica first sees that the hostname should move names
// the new active tunnel and makes its own candidate the first holder, in one compare-and-swap. The first holder
// then writes the DNS record. So a move needs no replica of the failed cluster, nor of the chosen one.
//
// Package routing runs an election inside every write to such a claim, for the failover controller and for a
// tunnel whose own candidacy has changed. Only Health calls anything; the rest is pure.
package election

import (
	"cmp"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/failure"
	"github.com/warren-operator/warren/pkg/internal/hub/claim"
)

// WriteTime is how long the first holder has to write the DNS record before another holder may take its place.
const WriteTime = 5 * time.Second

// Election is what one candidate's replica knows about a shared hostname, besides the claim.
type Election struct {
	Self   claim.Holder
	Health Health
	Now    time.Time
	// FailbackDelay is how long a recovered candidate must stay healthy to get the hostname back.
	FailbackDelay time.Duration
	// RecordTunnelID is the tunnel that the DNS record points at, if any.
	RecordTunnelID string
	// RecordDamaged says that someone has turned the record's proxying off, or removed its mark.
	RecordDamaged bool
}

// Run updates the candidates' health in a claim, and elects the active one. It returns ErrStale if Self has left the claim.
func (e Election) Run(spec *claim.Spec) error {
	self := claim.Find(spec, e.Self)
	if self == nil || self.Candidate == nil {
		return failure.ErrStale
	}
	e.Self = *self
	return e.Join(spec, func(*v1alpha1.Candidate) {})
}

// Join is Run for a candidate that is new to the claim, or that has changed as update says.
func (e Election) Join(spec *claim.Spec, update func(*v1alpha1.Candidate)) error {
	couldServe := map[claim.Identity]bool{}
	for _, holder := range spec.Holders {
		couldServe[claim.IdentityOf(holder)] = holder.Candidate != nil && canServe(holder.Candidate)
	}
	self := e.Self
	self.Shared, self.Candidate = true, &v1alpha1.Candidate{}
	if entry := claim.Find(spec, self); entry != nil && entry.Candidate != nil {
		self.Candidate = entry.Candidate
	}
	update(self.Candidate)
	if err := claim.Join(spec, self); err != nil {
		return err
	}
	for _, holder := range spec.Holders {
		if holder.Candidate != nil {
			e.updateHealth(holder.Candidate, couldServe[claim.IdentityOf(holder)])
		}
	}

	active := e.elect(spec)
	recordIsWrong := e.RecordDamaged || (active != "" && active != e.RecordTunnelID)
	writerIsLate := recordIsWrong && !IsWriter(spec, self) && !IsBeingWritten(spec, e.Now)
	if active != spec.Active || writerIsLate {
		spec.Active, spec.MovedAt = active, microTime(e.Now)
		spec.Holders = slices.Concat([]claim.Holder{self}, slices.DeleteFunc(spec.Holders, claim.Is(self)))
	}
	return nil
}

func (e Election) updateHealth(c *v1alpha1.Candidate, couldServe bool) {
	// Another replica may have heard from Cloudflare more recently.
	heard, known := e.Health.Tunnels[c.TunnelID]
	if known && heard.Connected != c.Connected && (c.ConnectedAsOf == nil || heard.AsOf.After(c.ConnectedAsOf.Time)) {
		c.Connected, c.ConnectedAsOf = heard.Connected, microTime(heard.AsOf)
	}
	switch {
	case couldServe && !canServe(c):
		c.Failed, c.SteadyAt = true, nil
	case c.Failed && canServe(c):
		c.Failed, c.SteadyAt = false, microTime(e.Now.Add(e.FailbackDelay))
	}
}

// elect returns the ID of the tunnel that should serve. With no healthy candidate the hostname
// stays where it is, and with no candidate that has the rule the ID is empty.
func (e Election) elect(spec *claim.Spec) string {
	isProtected := slices.ContainsFunc(spec.Holders, requiresSignIn)
	eligible := slices.DeleteFunc(slices.Clone(spec.Holders), func(h claim.Holder) bool {
		return e.Health.FaultOf(h) == NotRouted || (isProtected && h.Candidate.AccessPolicy.Name == "")
	})
	if len(eligible) == 0 {
		return ""
	}
	slices.SortFunc(eligible, func(a, b claim.Holder) int {
		return cmp.Or(cmp.Compare(a.Candidate.Priority, b.Candidate.Priority), cmp.Compare(a.Cluster, b.Cluster), cmp.Compare(a.Candidate.TunnelID, b.Candidate.TunnelID))
	})
	current := slices.IndexFunc(eligible, HasTunnel(spec.Active))
	if current < 0 {
		current = slices.IndexFunc(eligible, HasTunnel(e.RecordTunnelID))
	}
	currentIsHealthy := current >= 0 && e.Health.FaultOf(eligible[current]) == NoFault
	for _, holder := range eligible {
		c := holder.Candidate
		steady := c.SteadyAt == nil || !e.Now.Before(c.SteadyAt.Time)
		if e.Health.FaultOf(holder) == NoFault && (!currentIsHealthy || (steady && c.Priority < eligible[current].Candidate.Priority)) {
			return c.TunnelID
		}
	}
	return eligible[max(current, 0)].Candidate.TunnelID
}

// requiresSignIn reports whether a candidate knows of an AccessPolicy that the others must have too.
// One that merely retains an annotation's policy does not, since another may have opted out.
func requiresSignIn(h claim.Holder) bool {
	c := h.Candidate
	return c != nil && c.AccessPolicy.Name != "" && (c.AccessPolicy.Pattern != "" || !c.AccessPolicy.Retained)
}

// HasTunnel returns a test for being the candidate with a tunnel.
func HasTunnel(id string) func(claim.Holder) bool {
	return func(h claim.Holder) bool { return h.Candidate != nil && h.Candidate.TunnelID == id }
}

// Active returns the holder that a claim has elected.
func Active(spec *claim.Spec) (claim.Holder, bool) {
	if i := slices.IndexFunc(spec.Holders, HasTunnel(spec.Active)); i >= 0 {
		return spec.Holders[i], true
	}
	return claim.Holder{}, false
}

// IsWriter reports whether a holder is the one that writes the DNS record.
func IsWriter(spec *claim.Spec, h claim.Holder) bool {
	return len(spec.Holders) > 0 && claim.Is(h)(spec.Holders[0])
}

// IsBeingWritten reports whether the writer's WriteTime is still running, so that its write may yet land.
func IsBeingWritten(spec *claim.Spec, now time.Time) bool {
	return spec.MovedAt != nil && now.Before(spec.MovedAt.Add(WriteTime))
}

func canServe(c *v1alpha1.Candidate) bool { return c.Routed && c.Ready && c.Connected }

func microTime(at time.Time) *metav1.MicroTime {
	return new(metav1.NewMicroTime(at.Truncate(time.Microsecond)))
}
