package controller

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"sigs.k8s.io/controller-runtime/pkg/client"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/warren-operator/warren/pkg/internal/gateway/translate"
)

type statusClient struct {
	client.Client

	writer statusWriter
}

func (c statusClient) Status() client.SubResourceWriter { return c.writer }

type statusWriter struct {
	client.SubResourceWriter

	err error
}

func (w statusWriter) Patch(context.Context, client.Object, client.Patch, ...client.SubResourcePatchOption) error {
	return w.err
}

func TestABatchOfStatusesThatAllFailWaitsForTheBackoff(t *testing.T) {
	statuses := make([]translate.RouteStatus, statusBatch+1)
	for i := range statuses {
		statuses[i] = translate.RouteStatus{Route: translate.NewRoute(&gatewayv1.HTTPRoute{}), Parents: make([]gatewayv1.RouteParentStatus, 1)}
	}
	for _, outcome := range []error{nil, errors.New("denied")} {
		again, err := storeStatuses(t.Context(), statusClient{writer: statusWriter{err: outcome}}, routeChanges(statuses, nil, time.Time{}))
		assert.Equal(t, outcome == nil, again)
		assert.ErrorIs(t, err, outcome)
	}
}
