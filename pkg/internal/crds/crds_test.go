package crds

import (
	"testing"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func release(version, hash string) *metav1.ObjectMeta {
	return &metav1.ObjectMeta{
		Labels:      map[string]string{partOfLabel: "warren"},
		Annotations: map[string]string{versionAnnotation: version, hashAnnotation: hash},
	}
}

func TestReleasesCompareAsSemanticVersionsAndThenByContent(t *testing.T) {
	wanted := release("v0.9.0", "a")
	for installed, state := range map[*metav1.ObjectMeta]State{
		release("v0.9.0", "a"):      Current,
		release("v0.1.0", "a"):      Current,
		release("v0.9.0", "b"):      Outdated,
		release("v0.9.0-rc.1", "b"): Outdated,
		release("", ""):             Outdated,
		release("v0.10.0", "b"):     Newer,
		{}:                          Foreign,
	} {
		assert.Equal(t, state, Compare(installed, wanted), installed.Annotations)
	}
}
