package check

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-operator/warren/pkg/internal/failure"
	"github.com/warren-operator/warren/pkg/internal/feature"
	"github.com/warren-operator/warren/pkg/internal/gateway/fleetgateway"
	"github.com/warren-operator/warren/pkg/internal/gateway/ingress"
	"github.com/warren-operator/warren/pkg/internal/gateway/signin"
	"github.com/warren-operator/warren/pkg/internal/gateway/takeover"
	"github.com/warren-operator/warren/pkg/internal/hub/account"
)

const checkIngress = "ingress"

// Preview says what a FleetGateway would make of each Ingress of some classes. It only reads.
type Preview struct {
	// Classes are the classes to preview. Empty means those that findClasses finds.
	Classes []string
}

// Check adds a finding for each Ingress. None of them fails `warren check`, since the class may never be moved.
func (p Preview) Check(ctx context.Context, target feature.Target, found *feature.Findings) {
	err := p.previewAll(ctx, target, found)
	// The check of permissions has named the remedy already.
	if isReported := apierrors.IsForbidden(err) && found.HasFailed(feature.CheckPermissions); err != nil && (!isReported || len(p.Classes) > 0) {
		found.Add(checkIngress, feature.Skipped, "cannot preview the Ingresses: %v", err)
	}
}

func (p Preview) previewAll(ctx context.Context, target feature.Target, found *feature.Findings) error {
	objects, err := target.Spoke.ObjectsOf(ctx, &networkingv1.IngressList{})
	if err != nil || len(objects)+len(p.Classes) == 0 {
		return err
	}
	var all []*networkingv1.Ingress
	for _, object := range objects {
		if object.GetDeletionTimestamp() == nil {
			all = append(all, object.(*networkingv1.Ingress))
		}
	}
	classes, err := findClasses(ctx, target, p.Classes, all)
	if err != nil {
		return err
	}
	for _, c := range classes {
		own := slices.DeleteFunc(slices.Clone(all), func(ing *networkingv1.Ingress) bool { return !ingress.BelongsTo(ing, c.name, c.isDefault) })
		if len(own) > 0 {
			err = c.preview(ctx, target, own, found)
		} else if len(p.Classes) > 0 {
			found.Add(checkIngress, feature.Warning, "no Ingress has the class %s", c.name)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (c class) preview(ctx context.Context, target feature.Target, own []*networkingv1.Ingress, found *feature.Findings) error {
	in, err := gather(ctx, target, own)
	if err != nil {
		return err
	}
	if in.Forbid, err = c.readGrants(ctx, target); err != nil {
		return err
	}
	in.SignIn = signInAsAsked(own)
	var outcomes []ingress.Outcome
	if p := c.predecessor; p != nil {
		in.Dialects = map[string]ingress.Dialect{c.name: p.Dialect}
		in.TrafficPolicy = func(namespace, name, _ string) ingress.PolicyState {
			policy, readErr := takeover.ReadPolicy(ctx, target.Spoke, client.ObjectKey{Namespace: namespace, Name: name})
			if err = cmp.Or(err, readErr); policy == nil {
				return ingress.PolicyUnavailable
			}
			return ingress.PolicyEnforced
		}
		outcomes = p.Withhold(in, fleetgateway.HasWrittenStatus)
		c.checkTakeover(ctx, target, found)
	}
	if outcomes = append(outcomes, ingress.Translate(in).Outcomes...); err != nil {
		return err
	}
	for i := range outcomes {
		result, verdict := describe(&outcomes[i])
		found.Add(checkIngress, result, "Ingress %s of class %s is %s", client.ObjectKeyFromObject(outcomes[i].Ingress), c.name, verdict)
	}
	return nil
}

// signInAsAsked takes the AccessPolicy that each host asks for to be in force, as it will be once the host is published.
func signInAsAsked(all []*networkingv1.Ingress) signin.Publications {
	published := signin.Publications{}
	for _, ing := range all {
		for _, rule := range ing.Spec.Rules {
			if policy := signin.Asked(ing.Annotations); policy != "" && published[rule.Host].Asked == "" {
				published[rule.Host] = signin.Publication{Asked: policy, InForce: policy}
			}
		}
	}
	return published
}

func describe(o *ingress.Outcome) (feature.Result, string) {
	var messages []string
	for _, problem := range o.Problems() {
		messages = append(messages, problem.Message)
	}
	switch o.Verdict {
	case ingress.Served:
		return feature.Passed, "served as it is"
	case ingress.ServedWithDifference:
		return feature.Warning, "served with a difference: " + strings.Join(messages, "; ")
	default:
		return feature.Warning, "refused: " + strings.Join(messages, "; ")
	}
}

// checkTakeover reports what keeps a class from being adopted. That fails the check only once the takeover has been asked for.
func (c class) checkTakeover(ctx context.Context, target feature.Target, found *feature.Findings) {
	p, spec := c.predecessor, target.Spoke.Member.Spec
	var obstacle error
	switch {
	case len(spec.Namespaces) > 0:
		obstacle = errors.New("it needs the whole cluster, and only some of its namespaces are served")
	case c.gateway == nil:
		obstacle = fmt.Errorf("no FleetGateway with an account at %s selects the cluster", p.Provider)
	default:
		obstacle = p.CheckStopped(ctx, target.Spoke)
	}
	result := feature.Warning
	if slices.Contains(spec.Adopt, p.Name) {
		result = feature.Failed
	}
	if obstacle != nil {
		found.Add(feature.CheckTakeover, result, "taking class %s over is blocked: %v", c.name, obstacle)
	}
}

// readGrants returns an Input.Forbid. With no FleetGateway there is no account to ask, and every host is taken as granted.
func (c class) readGrants(ctx context.Context, target feature.Target) (func(namespace, host string) *ingress.Problem, error) {
	if c.gateway == nil {
		return nil, nil
	}
	stored, err := account.Accounts{Hub: target.Hub, Namespace: target.Hub.Namespace}.Get(ctx, c.gateway.Spec.ProviderAccount)
	if stored == nil {
		return nil, err
	}
	grants := account.GrantsOf(stored, target.Spoke.Member.Name, target.Spoke.Member.Labels)
	return func(namespace, host string) *ingress.Problem {
		if err := grants.Allows(namespace, host); err != nil {
			return &ingress.Problem{Reason: failure.Classify(err).Reason, Message: err.Error()}
		}
		return nil
	}, nil
}

// gather reads the Services and Secrets that some Ingresses refer to.
func gather(ctx context.Context, target feature.Target, ingresses []*networkingv1.Ingress) (*ingress.Input, error) {
	in := &ingress.Input{Ingresses: ingresses, Services: map[client.ObjectKey]*corev1.Service{}, Secrets: map[client.ObjectKey]*corev1.Secret{}}
	services, err := target.Spoke.ObjectsOf(ctx, &corev1.ServiceList{})
	if err != nil {
		return nil, err
	}
	for _, service := range services {
		in.Services[client.ObjectKeyFromObject(service)] = service.(*corev1.Service)
	}
	for _, ing := range ingresses {
		for _, name := range ingress.SecretNames(ing) {
			key, secret := client.ObjectKey{Namespace: ing.Namespace, Name: name}, &corev1.Secret{}
			if in.Secrets[key] != nil || len(validation.IsDNS1123Subdomain(name)) > 0 {
				continue
			}
			if err := target.Spoke.Get(ctx, key, secret); err == nil {
				in.Secrets[key] = secret
			} else if !apierrors.IsNotFound(err) {
				return nil, err
			}
		}
	}
	return in, nil
}
