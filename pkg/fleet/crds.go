package fleet

import (
	"cmp"
	"context"
	"slices"
	"sync"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/warren-operator/warren/pkg/internal/crds"
)

// crdStatus compares a cluster's CRDs with those that a feature needs.
type crdStatus struct {
	missing []string
	// foreign were installed by another operator. installable are missing or outdated, and the Fleet may write them.
	foreign, installable []*crds.CRD
	// mismatches describe CRDs of another release that will be left as they are.
	mismatches []string
	uids       []types.UID
}

func (c *connection) checkCRDs(f *feature) (found crdStatus) {
	for _, name := range f.crdNames {
		installed := c.crds.Get("", name)
		missing := installed == nil
		if missing {
			found.missing = append(found.missing, name)
		} else {
			found.uids = append(found.uids, installed.GetUID())
		}

		i := slices.IndexFunc(f.CRDs, func(crd *crds.CRD) bool { return crd.Name == name })
		if i < 0 {
			continue // Someone else installs this CRD.
		}
		switch wanted := f.CRDs[i]; {
		case !missing && crds.Compare(installed, wanted) == crds.Foreign:
			found.foreign = append(found.foreign, wanted)
		case (missing || crds.Compare(installed, wanted) == crds.Outdated) && c.fleet.options.InstallCRD(wanted, !missing):
			found.installable = append(found.installable, wanted)
		case !missing && crds.Mismatch(installed, wanted) != "":
			found.mismatches = append(found.mismatches, crds.Mismatch(installed, wanted))
		}
	}
	return found
}

// engagementIfLeasesHeld returns the engagement once this hub holds the cluster's Leases, and otherwise nil.
func (c *connection) engagementIfLeasesHeld() *engagement {
	if c.hubLeases.state.held {
		return c.engagement.Load()
	}
	return nil
}

// engagementForCRDs also returns nil unless the registration is the primary one of its API server, which alone writes CRDs.
func (c *connection) engagementForCRDs() *engagement {
	if e := c.engagementIfLeasesHeld(); e != nil && e.member.Load().Primary {
		return e
	}
	return nil
}

// installCRDs writes the CRDs that a feature lacks, until the watch shows them.
func (w *clusterWorker) installCRDs(conn *connection, f *clusterFeature, wanted []*crds.CRD) {
	e := conn.engagementForCRDs()
	if e == nil || len(wanted) == 0 {
		f.installErr = nil
		f.installing.reset()
		return
	}
	w.start(&f.installing, func() func() {
		var group sync.WaitGroup
		errs := make([]error, len(wanted))
		for i, crd := range wanted {
			group.Go(func() { errs[i] = crds.Install(e.ctx, conn.GetClient(), conn.GetAPIReader(), crd) })
		}
		group.Wait()
		// The first error by position, and not by time, so that the status is the same after each attempt.
		err := cmp.Or(errs...)
		return func() {
			if e.ctx.Err() == nil && !isInterruption(err) {
				f.installErr = err
			}
			f.installing.backOff(w.fleet.clock.Now(), maxFeatureDelay)
		}
	})
}

// adoptCRDs replaces another operator's CRDs if the MemberCluster asks for that. It returns how the feature's status should
// end, and false until that is known.
func (w *clusterWorker) adoptCRDs(conn *connection, f *clusterFeature, foreign []*crds.CRD, asked bool) (remedy string, known bool) {
	switch {
	case f.Adoptable == nil:
		return "", true
	case !asked:
		f.adoptionObstacle = ""
		f.adopting.reset()
		return "; to take them over, stop that operator and add " + f.Name + " to spec.adopt", true
	case slices.ContainsFunc(foreign, func(crd *crds.CRD) bool { return !w.fleet.options.InstallCRD(crd, true) }):
		return "; the hub does not manage CRDs, so apply Warren's over them yourself", true
	}
	e := conn.engagementForCRDs()
	if e != f.adoptingIn {
		f.adoptingIn = e
		f.adopting.reset()
	}
	w.start(&f.adopting, func() func() {
		obstacle := conn.adopt(e, f.feature, foreign)
		return func() {
			f.adoptionObstacle = cmp.Or(obstacle, f.adoptionObstacle)
			f.adopting.backOff(w.fleet.clock.Now(), maxFeatureDelay)
		}
	})
	return f.adoptionObstacle, f.adoptionObstacle != ""
}

// adopt returns why the CRDs were not replaced, or an empty string.
func (c *connection) adopt(writer *engagement, f *feature, foreign []*crds.CRD) (obstacle string) {
	ctx, cancel := context.WithTimeout(c.ctx, discoveryTimeout)
	defer cancel()
	if writer != nil {
		if member, known := MemberFrom(writer.ctx); known {
			ctx, _ = withMember(ctx, &member)
		}
	}
	if err := f.Adoptable(ctx, c.GetAPIReader()); err != nil {
		return "; the takeover waits: " + err.Error()
	}
	if writer == nil {
		return "; the oldest registration of this API server is about to take them over"
	}
	for _, crd := range foreign {
		if err := crds.Adopt(writer.ctx, c.GetClient(), c.GetAPIReader(), crd); err != nil {
			return "; " + err.Error()
		}
	}
	return ""
}

// isOptionalCRD reports whether only one controller or watch needs a CRD, so that the feature can run without it.
func (f *feature) isOptionalCRD(name string) bool {
	return slices.ContainsFunc(f.controllers, func(c *controller) bool {
		return slices.Contains(c.Requires, name) || slices.ContainsFunc(c.Watches, func(w Watch) bool { return w.Requires == name })
	})
}

// ownOptionalCRDs names the optional CRDs that the Fleet installs for a feature.
func (f *feature) ownOptionalCRDs() []string {
	return slices.DeleteFunc(crds.Names(f.CRDs), func(name string) bool { return !f.isOptionalCRD(name) })
}

func crdMetadata() *metav1.PartialObjectMetadata {
	crd := &metav1.PartialObjectMetadata{}
	crd.SetGroupVersionKind(apiextensionsv1.SchemeGroupVersion.WithKind("CustomResourceDefinition"))
	return crd
}
