package fleet

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/crds"
)

// adopt replaces another operator's CRDs if the MemberCluster asks for that,
// and says why not otherwise. Success shows on the CRD watch.
func (c *featureCaches) adopt(ctx context.Context, foreign []*crds.CRD) error {
	var names []string
	for _, crd := range foreign {
		names = append(names, crd.Name)
	}
	standBack := func(until string) {
		c.publish(v1alpha1.FeatureForeignCRD,
			fmt.Sprintf("another operator installed %s, so Warren leaves these kinds alone%s", strings.Join(names, ", "), until), false)
	}
	switch {
	case c.feature.Adoptable == nil:
		standBack("")
		return nil
	case !slices.Contains(c.link.target.Adopt, v1alpha1.Predecessor(c.feature.Name)):
		standBack("; to take them over, stop that operator and add " + c.feature.Name + " to spec.adopt")
		return nil
	case slices.ContainsFunc(foreign, func(crd *crds.CRD) bool { return !c.link.fleet.options.InstallCRD(crd, true) }):
		standBack("; the hub does not manage CRDs, so apply Warren's over them yourself")
		return nil
	}

	checking, cancel := context.WithTimeout(ctx, discoveryTimeout)
	defer cancel()
	if err := c.feature.Adoptable(checking, c.link.GetAPIReader()); err != nil {
		standBack("; the takeover waits: " + err.Error())
		return err
	}
	s := c.installer()
	if s == nil {
		standBack("; the oldest registration of this API server is about to take them over")
		return errors.New("this registration may not write CRDs")
	}
	for _, crd := range foreign {
		if err := crds.Adopt(s.ctx, c.link.GetClient(), c.link.GetAPIReader(), crd); err != nil {
			standBack("; " + err.Error())
			return err
		}
	}
	return nil
}
