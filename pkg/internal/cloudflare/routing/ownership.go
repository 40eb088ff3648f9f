package routing

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	cloudflareapi "github.com/warren-operator/warren/pkg/internal/cloudflare/api"
	"github.com/warren-operator/warren/pkg/internal/failure"
	"github.com/warren-operator/warren/pkg/internal/hub/claim"
	"github.com/warren-operator/warren/pkg/internal/hublease"
	"github.com/warren-operator/warren/pkg/internal/names"
)

const (
	markPrefix = "warren/1 "
	// releasedComment replaces the mark on a record whose binding has turned DNS updates off.
	releasedComment = "Released by Warren"
)

// Mark says which hub, cluster and object something at Cloudflare belongs to. It names the object
// rather than the tunnel's ID, so that the records of a tunnel that had to be re-created are repointed in place.
type Mark struct {
	// Hub is the hub's ID. Cluster and Owner are digests.
	Hub, Cluster, Owner string
}

// markFormat is stored at Cloudflare and must never change. A free plan allows a record's comment 100 characters.
const markFormat = markPrefix + "hub=%s cluster=%s owner=%s"

// MarkOf returns the Mark of a tunnel's object.
func MarkOf(hubID string, holder claim.Holder) Mark {
	return Mark{Hub: hubID, Cluster: names.Digest(string(holder.ClusterID)), Owner: names.Digest(holder.Kind, holder.Namespace, holder.Name)}
}

// ParseMark reads a record's comment.
func ParseMark(comment string) (mark Mark, ok bool) {
	_, err := fmt.Sscanf(comment, markFormat, &mark.Hub, &mark.Cluster, &mark.Owner)
	return mark, err == nil && mark.String() == comment
}

// String returns the Mark as a record's comment.
func (m Mark) String() string { return fmt.Sprintf(markFormat, m.Hub, m.Cluster, m.Owner) }

// ID is what a user writes to take over from the Mark's object.
func (m Mark) ID() string { return names.Digest(m.String()) }

// Names says whether the Mark is a holder's, under whichever hub.
func (m Mark) Names(holder claim.Holder) bool { return m == MarkOf(m.Hub, holder) }

// marksOf returns the comments that mark a record as one of the holders', under this hub or a hub that it replaces.
func marksOf(hub hublease.Identity, holders ...claim.Holder) (marks []string) {
	for _, holder := range holders {
		for _, id := range slices.Concat([]string{hub.ID}, hub.Former) {
			marks = append(marks, MarkOf(id, holder).String())
		}
	}
	return marks
}

func isMarked(record cloudflareapi.Record) bool { return strings.HasPrefix(record.Comment, markPrefix) }

// ErrOwnedElsewhere is in the error of an object whose tunnel belongs to another object or hub.
// Such an object changes nothing at Cloudflare, and has nothing there to clean up.
var ErrOwnedElsewhere = errors.New("this object changes nothing at Cloudflare")

// OwnedElsewhere returns an error that wraps ErrOwnedElsewhere, and names the tunnel's owner and the remedy.
func OwnedElsewhere(tunnel cloudflareapi.Tunnel, owner, remedy string) error {
	return failure.Stalled("OwnedElsewhere", "tunnel %s belongs to %s, so %w; %s", tunnel.Name, owner, ErrOwnedElsewhere, remedy)
}

// TakeOverRemedy says how to take a tunnel over from the owner that has an ID.
func TakeOverRemedy(id string) string {
	return "to take the tunnel and its hostnames over once that owner is gone or detached, annotate this object with " + v1alpha1.TakeOverAnnotation + "=" + id
}

// Describe says whose a Mark is, as far as a holder can tell from its digests.
func (m Mark) Describe(self claim.Holder, hubID string) string {
	object := "another object in this cluster"
	switch own := MarkOf(m.Hub, self); {
	case m == own:
		object = "this object"
	case m.Cluster != own.Cluster:
		object = "an object in another cluster"
	}
	if m.Hub != hubID {
		object += " under hub " + m.Hub
	}
	return object
}

// Marks is what the DNS records that lead to a tunnel say of its owner.
type Marks struct {
	// Own says that a record has the holder's mark.
	Own bool
	// Other is the mark of another object that has not been released, if a record has one.
	Other *Mark
}

// MarksOn reads the records of a tunnel's domain and of its rules' hostnames.
func (r *Router) MarksOn(ctx context.Context, t Target, since time.Time) (marks Marks, err error) {
	config, _, err := t.Rules.Read(ctx, since)
	if err != nil {
		return marks, err
	}
	zones := sets.New(t.Domain.ID)
	var ruled []string
	for _, rule := range config.Ingress {
		if zone, found := cloudflareapi.ZoneOf(rule.Hostname, t.Zones); found {
			zones.Insert(zone.ID)
			ruled = append(ruled, rule.Hostname)
		}
	}
	for _, id := range sets.List(zones.Delete("")) {
		// A credential that may not list a zone has marked nothing there.
		records, err := t.API.Records(ctx, id)
		if err != nil && !failure.IsStalled(err) {
			return marks, err
		}
		r.noteMarks(&marks, t, id, records)
	}
	// A tunnel with no mark at all is free for anyone to take, so a listing alone is not enough to conclude that.
	for _, name := range ruled[:min(len(ruled), mostNamesAsked)] {
		if marks.Own || marks.Other != nil {
			break
		}
		zone, _ := cloudflareapi.ZoneOf(name, t.Zones)
		records, err := t.API.RecordsNamed(ctx, zone.ID, name)
		if err != nil && !failure.IsStalled(err) {
			return marks, err
		}
		r.noteMarks(&marks, t, zone.ID, records)
	}
	return marks, nil
}

// mostNamesAsked bounds the calls spent on a tunnel whose hostnames have no records of Warren's.
const mostNamesAsked = 5

func (r *Router) noteMarks(marks *Marks, t Target, zoneID string, records []cloudflareapi.Record) {
	for _, record := range records {
		switch mark, marked := ParseMark(record.Comment); {
		case !marked || record.Content != t.Tunnel.Address():
		case slices.Contains(marksOf(r.Settings.Hub, t.Holder), record.Comment):
			marks.Own = true
		case marks.Other == nil && !slices.Contains(marksOf(r.Settings.Hub, r.Claims.Get(hostnameKey(zoneID, record.Name)).Released...), record.Comment):
			marks.Other = &mark
		}
	}
}

// checkStillOwned returns ErrOwnedElsewhere if the marks at Cloudflare show that a copy or another hub has taken the
// tunnel over, and notes that in the tunnel's claim. No spoke can forge a mark with a hub's credential.
func (s *syncer) checkStillOwned(ctx context.Context) error {
	comment := s.in.newOwnersMark()
	mark, found := ParseMark(comment)
	if !found {
		return nil
	}
	if err := s.editOwnClaim(ctx, func(spec *claim.Spec) { spec.TakenOverBy = comment }); err != nil {
		return err
	}
	return OwnedElsewhere(s.in.tunnel, mark.Describe(s.in.self, s.in.settings.Hub.ID), TakeOverRemedy(mark.ID()))
}

// finishTakeOver notes that the annotation has had its effect once the records have the holder's mark and no longer the
// former owner's. Otherwise two objects that had each taken the tunnel from the other would never stop.
func (s *syncer) finishTakeOver(ctx context.Context) error {
	if s.in.takeOverFrom == "" {
		return nil
	}
	others, anyHasOwnMark := s.in.recordsLeadingHere()
	if slices.ContainsFunc(others, s.in.isTakingOver) || !anyHasOwnMark {
		return nil
	}
	return s.editOwnClaim(ctx, func(spec *claim.Spec) { spec.UsedTakeOver = s.in.takeOverFrom })
}

func (s *syncer) editOwnClaim(ctx context.Context, edit func(*claim.Spec)) error {
	_, err := s.router.Claims.Edit(ctx, TunnelKey(s.in.tunnel), func(spec *claim.Spec) error {
		if claim.Find(spec, s.in.self) != nil {
			edit(spec)
		}
		return nil
	})
	return err
}

// isTakingOver reports whether a record leads to this tunnel under the mark of the object that the user has asked to take over from.
func (in *inputs) isTakingOver(record cloudflareapi.Record) bool {
	if in.takeOverFrom == "" || record.Content != in.tunnel.Address() {
		return false
	}
	mark, marked := ParseMark(record.Comment)
	return marked && mark.ID() == in.takeOverFrom
}

// markedHostnames returns the names of a zone's records that have the tunnel's mark, or are being taken over.
func (in *inputs) markedHostnames(zone *zoneState) (marked []string) {
	for name, records := range zone.records {
		if slices.ContainsFunc(records, func(r cloudflareapi.Record) bool { return in.hasOwnMark(r) || in.isTakingOver(r) }) {
			marked = append(marked, name)
		}
	}
	return marked
}

// recordsLeadingHere returns those of the records that point at the tunnel which lack its mark, and whether any has it.
func (in *inputs) recordsLeadingHere() (withoutOwnMark []cloudflareapi.Record, anyHasOwnMark bool) {
	address := in.tunnel.Address()
	for _, zone := range in.zones {
		for _, records := range zone.records {
			for _, record := range records {
				switch {
				case record.Content != address:
				case in.hasOwnMark(record):
					anyHasOwnMark = true
				default:
					withoutOwnMark = append(withoutOwnMark, record)
				}
			}
		}
	}
	return withoutOwnMark, anyHasOwnMark
}

func (in *inputs) hasOwnMark(record cloudflareapi.Record) bool {
	return slices.Contains(in.ownMarks, record.Comment)
}

// marksOf is the function of that name for one holder, and computes no digests for the tunnel itself.
func (in *inputs) marksOf(holder claim.Holder) []string {
	if claim.IdentityOf(holder) == claim.IdentityOf(in.self) {
		return in.ownMarks
	}
	return marksOf(in.settings.Hub, holder)
}

// newOwnersMark returns the comment of a record which shows that the tunnel is no longer the holder's, if there is one.
func (in *inputs) newOwnersMark() string {
	tunnelClaim := in.claimOn(TunnelKey(in.tunnel))
	if tunnelClaim.TakenOverBy != "" {
		return tunnelClaim.TakenOverBy
	}
	for _, held := range in.held {
		for _, record := range in.zones[held.Scope].records[held.Name] {
			if in.hasOwnMark(record) {
				continue
			}
			mark, marked := ParseMark(record.Comment)
			if !marked || in.isTakingOver(record) {
				continue
			}
			underOtherHub, here := !in.settings.Hub.Owns(mark.Hub), record.Content == in.tunnel.Address()
			hubHasMoved := underOtherHub && slices.ContainsFunc(held.Holders, mark.Names)
			stranger := underOtherHub || !slices.ContainsFunc(slices.Concat(held.Holders, held.Released), mark.Names)
			if hubHasMoved || (here && stranger) {
				return record.Comment
			}
		}
	}
	// The new owner may have changed every hostname since.
	others, anyHasOwnMark := in.recordsLeadingHere()
	allRemarked := tunnelClaim.Created && !anyHasOwnMark
	for _, record := range others {
		mark, marked := ParseMark(record.Comment)
		if underOtherHub := marked && !in.settings.Hub.Owns(mark.Hub); underOtherHub && !in.isTakingOver(record) && (allRemarked || mark.Names(in.self)) {
			return record.Comment
		}
	}
	return ""
}

// LeftoverHostnames returns the hostnames that an earlier object of the holder's name served on a tunnel.
func (r *Router) LeftoverHostnames(ctx context.Context, t Target, since time.Time) (hostnames []string, _ error) {
	config, _, err := t.Rules.Read(ctx, since)
	if err != nil {
		return nil, err
	}
	claimed, marks := r.Claims.Get(TunnelKey(t.Tunnel)).Rules, marksOf(r.Settings.Hub, t.Holder)
	for _, rule := range config.Ingress {
		name := rule.Hostname
		own := t.Authors != WarrenAndOthers || slices.ContainsFunc(claimed, func(entry v1alpha1.ClaimedRule) bool { return entry.Hostname == name })
		if zone, found := cloudflareapi.ZoneOf(name, t.Zones); found && !own {
			// A credential that may not list a zone removes nothing there.
			records, err := t.API.Records(ctx, zone.ID)
			if err != nil && !failure.IsStalled(err) {
				return hostnames, err
			}
			own = slices.ContainsFunc(records, func(record cloudflareapi.Record) bool {
				return record.Name == name && slices.Contains(marks, record.Comment)
			})
		}
		if own && name != "" {
			hostnames = append(hostnames, name)
		}
	}
	return hostnames, nil
}
