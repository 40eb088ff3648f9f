package accesspolicy

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/failure"
)

// listing is a hub that gives one answer to every List.
type listing struct {
	client.Reader

	items []metav1.ObjectMeta
	err   error
}

func (l listing) List(_ context.Context, into client.ObjectList, _ ...client.ListOption) error {
	list := into.(*metav1.PartialObjectMetadataList)
	for _, item := range l.items {
		list.Items = append(list.Items, metav1.PartialObjectMetadata{ObjectMeta: item})
	}
	return l.err
}

func TestNewNamesWaitWhileTheHubMayHaveAPolicyThatWasNotLoaded(t *testing.T) {
	staff := []metav1.ObjectMeta{{Name: "staff", UID: "first", Generation: 2}}
	loaded := func(object metav1.ObjectMeta) Set { return NewSet(v1alpha1.AccessPolicy{ObjectMeta: object}) }
	for name, c := range map[string]struct {
		hub    listing
		loaded Set
		reason string
	}{
		"the cache is current":           {listing{items: staff}, loaded(staff[0]), ""},
		"the hub has no CRD":             {listing{err: &meta.NoKindMatchError{}}, Set{}, ""},
		"the CRD came, and no policy":    {listing{}, Set{}, ""},
		"the CRD came, and a policy":     {listing{items: staff}, Set{}, Unreadable.Reason},
		"the permission was taken away":  {listing{err: apierrors.NewForbidden(schema.GroupResource{}, "", nil)}, NewSet(), Unreadable.Reason},
		"the cache lacks a policy":       {listing{items: staff}, NewSet(), "AccessPending"},
		"the cache lacks an edit":        {listing{items: staff}, loaded(metav1.ObjectMeta{Name: "staff", UID: "first", Generation: 1}), "AccessPending"},
		"the cache has a former version": {listing{items: staff}, loaded(metav1.ObjectMeta{Name: "staff", UID: "former", Generation: 2}), "AccessPending"},
	} {
		if err := (Policies{HubAPI: c.hub}).Confirm(t.Context(), c.loaded); c.reason == "" {
			require.NoError(t, err, name)
		} else {
			require.Error(t, err, name)
			assert.Equal(t, c.reason, failure.Classify(err).Reason, name)
		}
	}
	down := errors.New("the hub is down")
	assert.ErrorIs(t, Policies{HubAPI: listing{err: down}}.Confirm(t.Context(), NewSet()), down)
}
