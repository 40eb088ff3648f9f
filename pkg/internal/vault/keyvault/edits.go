package keyvault

import (
	"context"
	"fmt"
	"strings"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-operator/warren/pkg/internal/failure"
	"github.com/warren-operator/warren/pkg/internal/reconcile"
)

// editPace is slow, because a GitOps tool may take minutes to revert an edit. Without the edit the certificate
// is not served, so a deployment now and then, which also reverts it, must never make Warren wait.
var editPace = reconcile.Pace{FirstDelay: 4 * time.Minute, SettleTime: 2 * time.Minute}

// rememberedEdits is for how many objects of a kind the last edit is remembered.
const rememberedEdits = 10_000

// edit is a change to the Secrets that a user's object names.
type edit struct {
	// patch fails if the object has changed since it was read.
	patch client.Patch
	// field is where the object names Secrets. digest identifies what the edit writes there.
	field, digest string
}

// lastEdit is what Warren last wanted to change in an object. It tells a restored reference from a new one.
type lastEdit struct {
	digest   string
	heldBack bool
}

// updateReferences makes the edit that the object needs, unless something keeps reverting it. A GitOps
// tool does that when its manifest sets the same list, and the two would otherwise take turns for ever.
func (c *controller[T]) updateReferences(ctx context.Context, scope *reconcile.Scope, object T, results []result, deleting []*class) error {
	e, err := c.planEdit(ctx, scope, object, results, deleting)
	if err != nil {
		return err
	}
	key := scope.Member.Name + "/" + string(object.GetUID())
	remembered, _ := c.lastEdits.Get(key)
	last, _ := remembered.(lastEdit)
	if e == nil {
		if last.heldBack {
			// The user has ended the conflict, so a later revert is repaired at once.
			scope.RepairsOf(object, last.digest, editPace).Reset()
			c.lastEdits.Remove(key)
		}
		return nil
	}
	repairs := scope.RepairsOf(object, e.digest, editPace)
	if !repairs.Allow() {
		c.lastEdits.Add(key, lastEdit{digest: e.digest, heldBack: true})
		return failure.Stalled("FieldConflict", "something keeps reverting Warren's change to %s, so Warren has stopped making it for a while; %s", e.field, manifestRemedy(results))
	}
	if err := scope.Client.Patch(ctx, object, e.patch); err != nil {
		return fmt.Errorf("updating the %s: %w", c.kind.Kind, err)
	}
	c.lastEdits.Add(key, lastEdit{digest: e.digest})
	if inARow := repairs.Count(""); inARow <= 2 && last.digest == e.digest {
		scope.RecordEvent(ctx, true, "ReferenceRestored", fmt.Sprintf("something reverted Warren's change to %s, so Warren made it again; %s", e.field, manifestRemedy(results)))
	}
	return nil
}

// manifestRemedy tells the user what to write, so that Warren has no edit to make.
func manifestRemedy(results []result) string {
	var secrets []string
	for _, r := range results {
		switch {
		case r.class == nil:
		case r.listener == "":
			secrets = append(secrets, "Secret "+r.class.Name+" for the hosts of all rules")
		default:
			secrets = append(secrets, "Secret "+r.class.Name+" for listener "+r.listener)
		}
	}
	if len(secrets) == 0 {
		return "take Warren's Secret out of the manifest that is applied"
	}
	return "in the manifest that is applied, such as the one in Git, name " + strings.Join(secrets, " and ")
}
