package fleet

import (
	"context"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/multicluster-runtime/pkg/multicluster"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/clustercache"
	"github.com/warren-operator/warren/pkg/internal/conditions"
	"github.com/warren-operator/warren/pkg/internal/crds"
)

const maxFeatureDelay = 15 * time.Second

// featureState is how a feature stands in one cluster.
type featureState struct {
	v1alpha1.FeatureStatus

	// awaitsInstall is true while there are CRDs that the owner of the primary registration has yet to install.
	awaitsInstall bool
}

func (s featureState) starting() bool { return s.State == "" }

// clusterFeature is what a worker knows of a feature on one connection. Only the worker's loop touches it, except for run.
type clusterFeature struct {
	*feature

	// state and toRun stay as they are while a change is under way, so that neither the status nor the controllers flap.
	state featureState
	// toRun are the controllers that run while the cluster is engaged, and crdUIDs those of the CRDs that they were chosen for.
	toRun       []activeController
	crdUIDs     []types.UID
	missingCRDs []string
	run         atomic.Pointer[featureRun]

	// all has every controller with all of its watches, once undiscovered is false. A controller from the builder declares none.
	all          []activeController
	undiscovered bool
	// warmed is true once the lazy watches of the controllers that have objects are open.
	warmed bool

	discovering, warming, installing, adopting, removingFinalizers, engaging job
	installErr, finalizersErr, engageErr                                     error
	// adoptionObstacle says why the last attempt to adopt another operator's CRDs failed. adoptingIn is the engagement of that attempt.
	adoptionObstacle string
	adoptingIn       *engagement
	// finalizersRemovedIn is the engagement in which RemoveFinalizers succeeded, unless the feature has run since.
	finalizersRemovedIn *engagement
}

func newClusterFeature(f *feature) *clusterFeature {
	added := &clusterFeature{feature: f}
	for _, c := range f.controllers {
		added.all = append(added.all, activeController{c, c.watches})
		added.undiscovered = c.runnable != nil && c.runnable.isController
	}
	return added
}

// syncFeatures brings each feature's CRDs, caches and controllers to the state that they should have.
func (w *clusterWorker) syncFeatures(state clusterState) {
	conn, wanted, starting := state.conn, map[clustercache.Kind]bool{}, false
	for _, f := range conn.features {
		if candidates, found, ok := w.checkFeature(state, f); ok {
			w.syncCaches(state, f, candidates, found, wanted)
		}
		w.syncControllers(conn, f)
		starting = starting || f.state.starting()
	}
	conn.cache.Retain(wanted)
	if !starting {
		conn.releaseSyncSlot()
	}
}

// checkFeature returns the controllers that the cluster's CRDs allow. If the feature cannot run at all, it stops it.
func (w *clusterWorker) checkFeature(state clusterState, f *clusterFeature) (candidates []activeController, found crdStatus, ok bool) {
	conn, spec := state.conn, state.memberCluster.Spec
	if slices.Contains(spec.DisabledFeatures, f.Name) {
		f.stop(v1alpha1.FeatureDisabled, "it is listed in spec.disabledFeatures")
		return nil, found, false
	}
	if f.state.State == v1alpha1.FeatureDisabled {
		f.state = featureState{}
	}
	if f.undiscovered {
		w.discoverWatches(conn, f)
		return nil, found, false
	}

	found = conn.checkCRDs(f.feature)
	if slices.ContainsFunc(found.foreign, func(crd *crds.CRD) bool { return !f.isOptionalCRD(crd.Name) }) {
		f.toRun = nil
		if remedy, known := w.adoptCRDs(conn, f, found.foreign, slices.Contains(spec.Adopt, v1alpha1.Predecessor(f.Name))); known {
			f.stop(v1alpha1.FeatureForeignCRD, "another operator installed "+strings.Join(crds.Names(found.foreign), ", ")+", so Warren leaves these kinds alone"+remedy)
		}
		return nil, found, false
	}
	w.installCRDs(conn, f, found.installable)
	if needed := slices.DeleteFunc(slices.Clone(found.missing), f.isOptionalCRD); len(needed) > 0 {
		w.reportMissingCRDs(conn, f, needed, found.installable)
		return nil, found, false
	}
	return runnableControllers(withoutWatchesOf(spec.DisabledFeatures, f.all), conn.namespaces, found.missing), found, true
}

func (w *clusterWorker) discoverWatches(conn *connection, f *clusterFeature) {
	c := f.controllers[0]
	w.start(&f.discovering, func() func() {
		watches := c.runnable.discoverWatches(multicluster.ClusterName(w.name), conn)
		return func() { f.all, f.undiscovered = []activeController{{c, watches}}, false }
	})
}

// reportMissingCRDs stops a feature that cannot run. Unless the Fleet is going to install the CRDs, it also removes the
// feature's finalizers, which no controller is left to do.
func (w *clusterWorker) reportMissingCRDs(conn *connection, f *clusterFeature, needed []string, installable []*crds.CRD) {
	message := "the cluster lacks " + strings.Join(needed, ", ") + "; the feature starts once that is installed"
	if f.installErr != nil {
		message = f.installErr.Error() + "; allow that, or install the CRD yourself"
	}
	if f.finalizersErr != nil {
		message += "; some of its finalizers remain: " + f.finalizersErr.Error()
	}
	f.stop(v1alpha1.FeatureCRDMissing, message)
	f.state.awaitsInstall = len(installable) > 0 && f.installErr == nil

	e, willInstall := conn.engagementIfLeasesHeld(), sets.New(crds.Names(installable)...).HasAll(needed...) && !apierrors.IsForbidden(f.installErr)
	if willInstall || f.RemoveFinalizers == nil || e == nil || e == f.finalizersRemovedIn {
		return
	}
	w.start(&f.removingFinalizers, func() func() {
		ctx, cancel := context.WithTimeout(e.ctx, reconcileTimeout)
		defer cancel()
		err := f.RemoveFinalizers(ctx, conn.Cluster)
		return func() {
			if !isInterruption(err) {
				f.finalizersErr = err
			}
			if f.removingFinalizers.backOff(w.fleet.clock.Now(), maxFeatureDelay); err == nil {
				f.finalizersRemovedIn = e
				f.removingFinalizers.reset()
			}
		}
	})
}

// syncCaches starts the informers that a feature needs and adds their kinds to wanted. Once each has synced or failed, it
// chooses the controllers to run.
func (w *clusterWorker) syncCaches(state clusterState, f *clusterFeature, candidates []activeController, found crdStatus, wanted map[clustercache.Kind]bool) {
	conn := state.conn
	facts := cacheFacts{feature: f.feature, candidates: candidates, informers: map[clustercache.Kind]clustercache.Status{}, namespaces: conn.namespaces, now: w.fleet.clock.Now()}
	for _, c := range candidates {
		for _, watch := range c.watches {
			if !watch.OnHub {
				wanted[watch.kind], facts.informers[watch.kind] = true, conn.cache.Ensure(watch.kind, watch.Lazy).Status()
			}
		}
	}
	plan := facts.plan()
	switch {
	case plan.pending, f.removingFinalizers.running, f.installing.running && f.installErr == nil:
	case apierrors.IsForbidden(plan.err):
		f.stop(v1alpha1.FeatureForbidden, plan.err.Error()+"; grant that to the kubeconfig's user, or list the feature in spec.disabledFeatures")
	case meta.IsNoMatchError(plan.err):
		f.stop(v1alpha1.FeatureCRDMissing, plan.err.Error()+"; the feature starts once that is installed")
	case plan.err != nil:
		f.stop(v1alpha1.FeatureFailed, describeFailure(conn.GetConfig().Host, plan.err).Message)
	case !f.warmed && !state.owned:
		w.warmLazyWatches(state, f, plan.controllers)
	default:
		f.toRun, f.crdUIDs, f.warmed, f.finalizersRemovedIn, f.finalizersErr = plan.controllers, found.uids, true, nil, nil
		f.missingCRDs = found.missing
		f.reportRunning(plan, found)
	}
}

func (f *clusterFeature) reportRunning(plan cachePlan, found crdStatus) {
	switch {
	case f.engageErr != nil:
		f.setState(v1alpha1.FeatureFailed, f.engageErr.Error())
	case f.installErr != nil:
		f.setState(v1alpha1.FeatureRunning, f.installErr.Error())
	case meta.IsNoMatchError(plan.denied):
		f.setState(v1alpha1.FeatureRunning, plan.denied.Error()+"; the feature runs without that kind until you upgrade its CRD")
	case plan.denied != nil:
		f.setState(v1alpha1.FeatureRunning, plan.denied.Error()+"; the feature runs without that kind until you grant it to the kubeconfig's user")
	default:
		f.setState(v1alpha1.FeatureRunning, strings.Join(found.mismatches, "; "))
	}
	f.state.awaitsInstall = len(found.installable) > 0 && f.installErr == nil
}

func (f *clusterFeature) setState(state v1alpha1.FeatureState, message string) {
	f.state = featureState{FeatureStatus: v1alpha1.FeatureStatus{Name: f.Name, State: state, Message: conditions.Shorten(message)}}
}

// stop ends the feature's controllers, and says why.
func (f *clusterFeature) stop(state v1alpha1.FeatureState, message string) {
	f.toRun = nil
	f.endRun()
	f.setState(state, message)
}
