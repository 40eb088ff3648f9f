package enroll

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/admin/kubeclient"
)

// tryTimeout is how long a new token and its roles get to take effect in every API server of a cluster.
const tryTimeout = 5 * time.Second

// tokenRefused is the error for an address that refuses a token that its cluster has just issued.
func tokenRefused(server string) error {
	return fmt.Errorf("%s does not take ServiceAccount tokens; a proxy with a sign-in of its own, such as Rancher's, takes only that\n"+
		"Pass the API server's own address as --server, with --certificate-authority if it has another, "+
		"or store a kubeconfig with the proxy's token on the hub yourself", server)
}

// tryToken fails if the address that the hub is to use refuses the hub's token. It can tell only where that is the user's own
// address: any other may answer this machine differently, or not at all. Other failures are left for the hub to report.
func (p *Plan) tryToken(ctx context.Context, token string) error {
	spoke := p.access.spoke
	if strings.TrimRight(p.address.Server, "/") != strings.TrimRight(spoke.Config.Host, "/") || p.address.TLSServerName != spoke.Config.ServerName {
		return nil
	}
	config := rest.AnonymousClientConfig(spoke.Config)
	config.BearerToken = token
	refused := false
	_ = wait.PollUntilContextTimeout(ctx, pollInterval, tryTimeout, true, func(context.Context) (bool, error) {
		_, err := kubeclient.Connect(ctx, spoke.Name, config, spoke.RESTMapper(), spoke.Scheme())
		refused = isRefusal(err, p.account)
		return !refused, nil
	})
	if refused && ctx.Err() == nil {
		return tokenRefused(p.address.Server)
	}
	return nil
}

// isRefusal reports whether an answer shows that the token was not taken for the ServiceAccount's. A proxy says so with
// a 401, with a redirect to its sign-in page, or with a 403 for an anonymous user.
func isRefusal(err error, account client.ObjectKey) bool {
	answer, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok {
		return false
	}
	switch code := answer.ErrStatus.Code; code {
	case http.StatusUnauthorized:
		return true
	case http.StatusForbidden:
		return !namesAccount(answer.ErrStatus.Message, account)
	default:
		return code >= http.StatusMultipleChoices && code < http.StatusBadRequest
	}
}

// refusalIn returns an error if the hub's Ready condition shows that the new token is refused, and that waiting cannot help.
func (p *Plan) refusalIn(ready *metav1.Condition) error {
	switch {
	case ready.Reason == v1alpha1.ReasonUnauthorized:
		return tokenRefused(p.address.Server)
	case ready.Reason == v1alpha1.ReasonForbidden && !namesAccount(ready.Message, p.account):
		return fmt.Errorf("%s\nUnless that refusal is from an admission policy, %w", ready.Message, tokenRefused(p.address.Server))
	}
	return nil
}

// namesAccount reports whether the message of a 403 names a ServiceAccount, as RBAC's does. Then the
// token was accepted, and a role has yet to take effect.
func namesAccount(message string, account client.ObjectKey) bool {
	return strings.Contains(message, "system:serviceaccount:"+account.Namespace+":"+account.Name)
}

// undoGrant puts the spoke back as it was before the hub was given access, also after Ctrl-C. before is what
// the spoke held for this registration then.
func (p *Plan) undoGrant(ctx context.Context, before []client.Object, issued token, progress Progress) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), restoreTimeout)
	defer cancel()
	var err error
	if p.existing.member != nil {
		// Roles that were there already have had their rules replaced.
		former := p.formerRBACObjects()
		err = p.access.grant(ctx, except(former, except(former, before)))
	}
	made := slices.DeleteFunc(except(p.InSpoke, before), func(object client.Object) bool {
		_, isNamespace := object.(*corev1.Namespace)
		if isNamespace {
			progress.Warn("the new namespace " + object.GetName() + " stays in the spoke, as something else may have begun to use it")
		}
		return isNamespace
	})
	if err := errors.Join(err, p.access.revoke(ctx, append(made, issued.secret)...)); err != nil {
		return fmt.Errorf("%w\nThe hub is unchanged. What this command made in the spoke has the label %s", err, p.access.labels())
	}
	progress.Step("Took back what was granted in the spoke; the hub is unchanged")
	return nil
}
