package fleet

import (
	"cmp"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/warren-operator/warren/pkg/internal/clustercache"
)

// establishTimeout is how long a CRD that exists may take to be served.
const establishTimeout = 10 * time.Second

// runnableControllers returns the controllers that can run in a cluster that lacks some CRDs, with the watches that can.
// namespaces are the ones served, if not all are.
func runnableControllers(all []activeController, namespaces, missingCRDs []string) (runnable []activeController) {
	namespaceScoped := len(namespaces) > 0
	missing := func(crd string) bool { return slices.Contains(missingCRDs, crd) }
	for _, c := range all {
		lacksHome := c.WholeCluster && namespaceScoped && !slices.Contains(namespaces, c.Home)
		if lacksHome || slices.ContainsFunc(c.Requires, missing) {
			continue
		}
		c.watches = slices.DeleteFunc(slices.Clone(c.watches), func(w *watch) bool { return (w.WholeCluster && namespaceScoped) || missing(w.Requires) })
		runnable = append(runnable, c)
	}
	return runnable
}

// withoutWatchesOf returns the controllers without the watches that rely on the permissions of a disabled feature.
func withoutWatchesOf(disabledFeatures []string, all []activeController) (remaining []activeController) {
	for _, c := range all {
		c.watches = slices.DeleteFunc(slices.Clone(c.watches), func(w *watch) bool {
			return w.WithFeature != "" && slices.Contains(disabledFeatures, w.WithFeature)
		})
		remaining = append(remaining, c)
	}
	return remaining
}

// cacheFacts are what decides whether a feature's caches let it run.
type cacheFacts struct {
	feature *feature
	// candidates are the feature's runnable controllers, and informers has the status of each kind that they watch in the spoke.
	candidates []activeController
	informers  map[clustercache.Kind]clustercache.Status
	namespaces []string
	now        time.Time
}

// cachePlan says which of a feature's controllers to run.
type cachePlan struct {
	// pending is true while an informer has neither synced nor failed, and nothing else in the plan counts.
	pending bool
	// err is why the feature cannot run.
	err         error
	controllers []activeController
	// denied is why the feature runs without some of its optional kinds.
	denied error
}

func (f cacheFacts) plan() cachePlan {
	var unavailable error
	f.candidates, unavailable = f.withoutUnavailableWatches()
	whole := f.planFor(f.candidates)
	whole.denied = unavailable
	if optional := f.feature.ownOptionalCRDs(); !whole.pending && apierrors.IsForbidden(whole.err) && len(optional) > 0 {
		reduced := f.planFor(runnableControllers(f.candidates, f.namespaces, optional))
		reduced.denied = whole.err
		return reduced
	}
	return whole
}

// withoutUnavailableWatches returns the candidates without the optional watches that cannot be opened, and why the first cannot.
func (f cacheFacts) withoutUnavailableWatches() (remaining []activeController, why error) {
	for _, c := range f.candidates {
		c.watches = slices.DeleteFunc(slices.Clone(c.watches), func(w *watch) bool {
			status := f.informers[w.kind]
			unavailable := w.Optional && !f.isNewCRD(status) && (apierrors.IsForbidden(status.Err) || meta.IsNoMatchError(status.Err))
			if unavailable {
				why = cmp.Or(why, status.Err)
			}
			return unavailable
		})
		remaining = append(remaining, c)
	}
	return remaining, why
}

// isNewCRD reports whether an informer may be failing only because its CRD is not served yet.
func (f cacheFacts) isNewCRD(status clustercache.Status) bool {
	return meta.IsNoMatchError(status.Err) && len(f.feature.crdNames) > 0 && f.now.Sub(status.FailingSince) < establishTimeout
}

func (f cacheFacts) planFor(candidates []activeController) (plan cachePlan) {
	for _, c := range candidates {
		pending, err := f.statusOf(c)
		plan.pending = plan.pending || pending
		// Home lets a controller run in a namespace-scoped cluster only if it is allowed to.
		if c.WholeCluster && len(f.namespaces) > 0 && apierrors.IsForbidden(err) {
			continue
		}
		plan.controllers, plan.err = append(plan.controllers, c), cmp.Or(plan.err, err)
	}
	return plan
}

// statusOf reports whether any of a controller's informers is pending, and returns the first error of one that is failing.
func (f cacheFacts) statusOf(c activeController) (pending bool, err error) {
	for _, w := range c.watches {
		status := f.informers[w.kind]
		switch {
		case w.OnHub:
		case f.isNewCRD(status), status.Err == nil && !status.Ready:
			pending = true
		default:
			err = cmp.Or(err, status.Err)
		}
	}
	return pending, err
}

func sameControllers(a, b []activeController) bool {
	return slices.EqualFunc(a, b, func(a, b activeController) bool {
		return a.controller == b.controller && slices.Equal(a.watches, b.watches)
	})
}
