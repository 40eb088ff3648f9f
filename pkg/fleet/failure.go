package fleet

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/kubeconfig/cloudplugin"
	"github.com/warren-operator/warren/pkg/internal/kubeversion"
	"github.com/warren-operator/warren/pkg/internal/memlimit"
)

// clusterFailure says why a cluster is not served. It becomes the MemberCluster's Ready condition.
type clusterFailure struct {
	Reason, Message string
	// Stalled is true if trying again cannot help, from any replica.
	Stalled bool
}

func stalled(reason, message string) *clusterFailure {
	return &clusterFailure{Reason: reason, Message: message, Stalled: true}
}

// describeFailure words an error from a cluster the same way each time that it happens. It leaves out local ports and the
// time of day, so that a dead cluster's status is not rewritten after each attempt. It returns nil for no error.
func describeFailure(server string, err error) *clusterFailure {
	if err == nil {
		return nil
	}
	unreachable := func(format string, args ...any) *clusterFailure {
		return &clusterFailure{Reason: v1alpha1.ReasonUnreachable, Message: fmt.Sprintf(format, args...)}
	}
	if stuck, ok := errors.AsType[stuckPluginError](err); ok {
		return unreachable("%v", stuck)
	}
	if signIn, ok := errors.AsType[*cloudplugin.SignInError](err); ok {
		if signIn.Refused {
			return &clusterFailure{Reason: v1alpha1.ReasonUnauthorized, Message: signIn.Message}
		}
		return unreachable("%v", signIn)
	}
	if cause := relayFailureIn(err); cause != nil {
		return unreachable("%v", cause)
	}
	if limit, ok := errors.AsType[*memlimit.Error](err); ok {
		return stalled(v1alpha1.ReasonLimitExceeded, fmt.Sprintf(
			"the cluster is not served, because %v; check %s and any proxy before it, or serve less of it with spec.namespaces or spec.disabledFeatures", limit, server))
	}
	if old, ok := errors.AsType[kubeversion.TooOldError](err); ok {
		return stalled(v1alpha1.ReasonKubernetesTooOld, old.Error())
	}
	if apierrors.IsTooManyRequests(err) {
		return &clusterFailure{Reason: v1alpha1.ReasonThrottled, Message: server +
			" keeps answering HTTP 429 (too many requests); check its load, the priority level of the kubeconfig's user, and any proxy's rate limit"}
	}
	if strings.HasPrefix(server, "http://") && (apierrors.IsUnauthorized(err) || apierrors.IsForbidden(err)) {
		return &clusterFailure{Reason: v1alpha1.ReasonUnauthorized, Message: "no credential is sent to " + server + ", which lacks TLS; use its https:// address"}
	}
	if apierrors.IsUnauthorized(err) {
		return &clusterFailure{Reason: v1alpha1.ReasonUnauthorized, Message: server + " refused the credential; put a current one in the Secret"}
	}
	if apierrors.IsForbidden(err) {
		return &clusterFailure{Reason: v1alpha1.ReasonForbidden, Message: err.Error() + "; grant that to the kubeconfig's user"}
	}
	if invalid, ok := errors.AsType[x509.CertificateInvalidError](err); ok && invalid.Reason == x509.Expired {
		return unreachable("the certificate of %s has expired or is not yet valid; renew it", server)
	}
	if untrusted, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return unreachable("cannot trust %s: %v; check the server and certificate-authority-data in the kubeconfig", server, untrusted.Err)
	}

	const remedy = "check that it is up and that the hub can reach that address"
	if timeout, ok := errors.AsType[net.Error](err); (ok && timeout.Timeout()) || errors.Is(err, context.DeadlineExceeded) {
		return unreachable("%s did not answer in time; %s", server, remedy)
	}
	if answer, ok := errors.AsType[*apierrors.StatusError](err); ok {
		// A proxy's page may differ each time, if only by a request ID.
		return unreachable("%s answered HTTP %d; check the API server, its webhooks and any proxy before it", server, answer.ErrStatus.Code)
	}
	if lookup, ok := errors.AsType[*net.DNSError](err); ok {
		return unreachable("cannot resolve %s; check the server in the kubeconfig", lookup.Name)
	}
	if op, ok := errors.AsType[*net.OpError](err); ok {
		err = op.Err
	} else if call, ok := errors.AsType[*url.Error](err); ok {
		err = call.Err
	}
	return unreachable("cannot reach %s: %v; %s", server, err, remedy)
}

// isInterruption reports whether a call failed only because the lease term or the engagement ended.
func isInterruption(err error) bool {
	return errors.Is(err, ErrNotOwner) || errors.Is(err, context.Canceled)
}

// isLostRace reports whether a write failed because the cache was behind. The watch will deliver the newer object.
func isLostRace(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }

func wrap(doing string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", doing, err)
}
