package endpoint

import (
	"cmp"
	"context"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ngrokv1alpha1 "github.com/warren-operator/warren/pkg/apis/ngrok/v1alpha1"
	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/fleet"
	"github.com/warren-operator/warren/pkg/internal/failure"
	"github.com/warren-operator/warren/pkg/internal/hub/claim"
	"github.com/warren-operator/warren/pkg/internal/hub/rollout"
	"github.com/warren-operator/warren/pkg/internal/names"
	ngrokaccount "github.com/warren-operator/warren/pkg/internal/ngrok/account"
	"github.com/warren-operator/warren/pkg/internal/ngrok/agent/contract"
	ngrokapi "github.com/warren-operator/warren/pkg/internal/ngrok/api"
	"github.com/warren-operator/warren/pkg/internal/podreport"
	"github.com/warren-operator/warren/pkg/internal/reconcile"
	"github.com/warren-operator/warren/pkg/internal/workload"
)

const (
	// agentLabel is on all of an agent's objects. The agent's ConfigMap is the owner of the others.
	agentLabel = "warren.dev/agent"
	// tokenIDKey has the authtoken's ID and a digest, which shows when the token has been overwritten.
	tokenIDKey = "id"

	// ConditionRestricted says whether an ACL limits the agent's authtoken.
	ConditionRestricted = "AuthtokenRestricted"

	// maxDeadReports is how many reports of dead replicas are tolerated, as a live replica with a wrong clock looks dead at first.
	maxDeadReports = 8
	// diagnosisTTL is how long one listing of an agent's pods is used.
	diagnosisTTL = 5 * time.Second
)

// AgentSettings are what the hub's administrator sets for all agents.
type AgentSettings struct {
	Pods     workload.Defaults
	Rollouts rollout.Rollouts
	// ServerAddr and EdgeCA are empty for ngrok's own edge.
	ServerAddr string
	EdgeCA     []byte
}

// agents runs one agent for each account in a namespace, for as long as the account has AgentEndpoints there.
type agents struct {
	settings AgentSettings
	manager  *ngrokaccount.Manager
	reader   podreport.Reader[contract.Report]
	// diagnoses has the latest diagnosis of each Deployment, so that its endpoints share one listing of pods.
	diagnoses *cache.Expiring
	// budgets says for each Deployment whether a disruption budget was wanted when that was last checked.
	budgets *cache.Expiring
}

// agentObjects returns the objects that make up every agent, apart from its ConfigMap.
func agentObjects(name string) []client.Object {
	return []client.Object{
		&appsv1.Deployment{ObjectMeta: agentMeta(name)}, &rbacv1.RoleBinding{ObjectMeta: agentMeta(name)}, &rbacv1.Role{ObjectMeta: agentMeta(name)},
		&corev1.ServiceAccount{ObjectMeta: agentMeta(name)}, &corev1.Secret{ObjectMeta: agentMeta(name)},
	}
}

func agentMeta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: name, Labels: labels.Set{agentLabel: name}}
}

func agentWatches() (watches []fleet.Watch) {
	for _, kind := range append(agentObjects(""), &corev1.ConfigMap{}) {
		watch := reconcile.Children(kind, schema.GroupKind{})
		watch.Map = endpointsOfAgent
		watches = append(watches, watch)
	}
	watches[0].Changed = reconcile.EditedOrRefused
	watches[len(watches)-1].Changed = func(before, after client.Object) bool {
		return after.GetLabels()[agentLabel] != "" && podreport.Changed(before.(*corev1.ConfigMap), after.(*corev1.ConfigMap))
	}
	return watches
}

// endpointsOfAgent maps an agent's object to the endpoints of its namespace. If there
// are none it returns the agent's own name, whose reconcile deletes the idle agent.
func endpointsOfAgent(ctx context.Context, from client.Reader, obj client.Object) []types.NamespacedName {
	if obj.GetLabels()[agentLabel] == "" {
		return nil
	}
	keys := reconcile.Matching(ctx, from, &ngrokv1alpha1.AgentEndpointList{}, obj.GetNamespace(), func(*agentEndpoint) bool { return true })
	if len(keys) == 0 {
		keys = append(keys, client.ObjectKeyFromObject(obj))
	}
	return keys
}

// ensure gives the agent that an admission names the Role, the authtoken and the Deployment to serve it.
func (a *agents) ensure(ctx context.Context, r *request, admission *ngrokv1alpha1.Admission) error {
	unlock, err := a.manager.LockAgents(ctx, r.account.Holder)
	if err != nil {
		return err
	}
	defer unlock()
	name := admission.Agent
	admissions, err := admissionsOf(ctx, r.scope, name)
	if err != nil {
		return err
	}
	scope, err := ensureReports(ctx, r.scope, name)
	if err != nil {
		return err
	}
	for _, obj := range []client.Object{
		&corev1.ServiceAccount{ObjectMeta: agentMeta(name)},
		&rbacv1.Role{ObjectMeta: agentMeta(name), Rules: contract.Rules(name, append(admissions, *admission))},
		workload.RoleBinding(agentMeta(name), scope.Namespace, name),
	} {
		if err := scope.Apply(ctx, obj); err != nil {
			return err
		}
	}
	if err := a.ensureToken(ctx, r, scope, admissions); err != nil {
		return err
	}
	// Running pods serve an admission whatever their template is. A Deployment that cannot be
	// updated must therefore not keep the endpoint from changing, or from leaving its pool.
	if r.deploymentErr = a.ensureDeployment(ctx, scope, name); failure.IsInterrupted(r.deploymentErr) {
		return r.deploymentErr
	}
	return nil
}

// admissionsOf returns an agent's admissions, and those that its endpoints are about to get.
// Without the latter, two endpoints that change together would undo each other's change to the Role.
func admissionsOf(ctx context.Context, scope *reconcile.Scope, agent string) (admissions []ngrokv1alpha1.Admission, _ error) {
	all, err := reconcile.ListCached(ctx, scope.Client, &ngrokv1alpha1.AgentEndpointList{}, client.InNamespace(scope.Namespace))
	for _, obj := range all {
		e := obj.(*agentEndpoint)
		if contract.Admitted(e, agent) {
			admissions = append(admissions, *e.Status.Admitted)
		}
		namesSecrets := e.Spec.TLSTermination != nil || e.Spec.Upstream.VerifyTLS != nil || len(e.Spec.ClientCertificateRefs) > 0
		if namesSecrets && e.DeletionTimestamp == nil && (e.Status.Admitted == nil || e.Status.Admitted.Agent == agent) {
			if next, err := contract.Admit(e, agent, ""); err == nil {
				next.URL = "" // Its URL is not claimed yet, and so stays out of the ACL.
				admissions = append(admissions, *next)
			}
		}
	}
	return admissions, err
}

// ensureReports makes the agent's ConfigMap, and returns a Scope for its children.
func ensureReports(ctx context.Context, scope *reconcile.Scope, name string) (*reconcile.Scope, error) {
	key, reports := client.ObjectKey{Namespace: scope.Namespace, Name: name}, &corev1.ConfigMap{}
	err := scope.Find(ctx, key, reports)
	want := labels.Merge(agentMeta(name).Labels, reconcile.ChildLabels())
	switch {
	case apierrors.IsNotFound(err):
		reports.ObjectMeta = metav1.ObjectMeta{Namespace: key.Namespace, Name: name, Labels: want}
		err = scope.Client.Create(ctx, reports)
	case err == nil && !labels.SelectorFromValidatedSet(want).Matches(labels.Set(reports.Labels)):
		err = failure.Stalled("NameTaken", "ConfigMap %s already exists and is not the agent's; delete it", name)
	}
	if err != nil {
		return nil, err
	}
	return scope.For(reports)
}

func (a *agents) ensureToken(ctx context.Context, r *request, scope *reconcile.Scope, admissions []ngrokv1alpha1.Admission) error {
	secret := &corev1.Secret{ObjectMeta: agentMeta(r.account.AgentName())}
	var urls []ngrokaccount.EndpointURL
	for i := range admissions {
		urls = append(urls, urlOf(&admissions[i]))
	}
	token, err := r.account.Authtoken(ctx, r.want.url, urls, func(from client.Reader) (ngrokaccount.Authtoken, error) {
		stored := &corev1.Secret{}
		err := from.Get(ctx, client.ObjectKey{Namespace: scope.Namespace, Name: secret.Name}, stored)
		value := string(stored.Data[contract.AuthtokenKey])
		if id, intact := strings.CutSuffix(string(stored.Data[tokenIDKey]), "."+names.Digest(value)); intact {
			return ngrokaccount.Authtoken{ID: id, Value: value}, nil
		}
		return ngrokaccount.Authtoken{}, client.IgnoreNotFound(err)
	})
	if err != nil {
		return err
	}
	secret.Data = map[string][]byte{contract.AuthtokenKey: []byte(token.Value)}
	if len(a.settings.EdgeCA) > 0 {
		secret.Data[contract.EdgeCAKey] = a.settings.EdgeCA
	}
	if token.ID == "" {
		r.scope.SetCondition(r.conditions, ConditionRestricted, false, "SharedAuthtoken",
			"the ngrok plan has no ACLs, so the agent holds the account's NGROK_AUTHTOKEN, which is unrestricted")
	} else {
		secret.Data[tokenIDKey] = []byte(token.ID + "." + names.Digest(token.Value))
		r.scope.SetCondition(r.conditions, ConditionRestricted, true, "ACL", "")
	}
	if err := scope.Apply(ctx, secret); err != nil {
		return err
	}
	return r.account.SetResourceID(ctx, r.want.url, token.ID)
}

func (a *agents) ensureDeployment(ctx context.Context, scope *reconcile.Scope, name string) error {
	agent := rollout.Workload{Name: "agent", Container: contract.ContainerName, Defaults: a.settings.Pods}
	staged, err := a.settings.Rollouts.Stage(ctx, scope, agent, func(s workload.Settings) (*appsv1.Deployment, error) { return a.deployment(name, s), nil })
	if err != nil || staged.Held {
		return err
	}
	return scope.Apply(ctx, staged.Deployment)
}

func (a *agents) deployment(name string, settings workload.Settings) *appsv1.Deployment {
	selector, pod := agentMeta(name).Labels, contract.Pod(name, settings.Image, a.settings.ServerAddr)
	// Replicas is left out, so that neither a user's scaling nor setScale's is undone.
	want := settings.Deployment(agentMeta(name), &metav1.LabelSelector{MatchLabels: selector}, corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: selector},
		Spec:       pod,
	})
	// A successor is waiting before a replica stops.
	want.Spec.Strategy = workload.SurgeStrategy(intstr.FromInt32(1))
	return want
}

// summarize returns what the live replicas of an endpoint's agent report of it. The URLs are those that any agent has bound for it.
func (a *agents) summarize(ctx context.Context, scope *reconcile.Scope, e *agentEndpoint) (contract.Summary, error) {
	all, err := reconcile.ListCached(ctx, scope.Client, &corev1.ConfigMapList{}, client.InNamespace(scope.Namespace), client.HasLabels{agentLabel})
	var own, every []contract.Report
	for _, obj := range all {
		configMap := obj.(*corev1.ConfigMap)
		reports := a.reader.Observe(configMap, scope.Now())
		if every = append(every, reports.Live...); reports.Recheck > 0 {
			scope.RequeueAfter(reports.Recheck)
		}
		if e.Status.Admitted != nil && e.Status.Admitted.Agent == configMap.Name {
			own = reports.Live
		}
		if len(reports.Dead) > maxDeadReports {
			pruned := configMap.DeepCopy()
			maps.DeleteFunc(pruned.Data, func(replica, _ string) bool { return slices.Contains(reports.Dead, replica) })
			err = cmp.Or(err, scope.Client.Update(ctx, pruned))
		}
	}
	summary := contract.Summarize(e, own)
	summary.URLs = contract.Summarize(e, every).URLs
	return summary, err
}

// explain returns a replica's problem as an error. If no replica has reported, it gives what keeps the pods from running.
func (a *agents) explain(ctx context.Context, scope *reconcile.Scope, agent string, problem *contract.Problem) error {
	d := &appsv1.Deployment{}
	if problem == nil || problem.Reason != contract.WaitingForAgent ||
		scope.Client.Get(ctx, client.ObjectKey{Namespace: scope.Namespace, Name: agent}, d) != nil || d.Status.ReadyReplicas > 0 {
		return errorOf(problem)
	}
	key := [2]string{scope.Member.Name, string(d.UID)}
	cause, known := a.diagnoses.Get(key)
	if !known {
		pods, _ := scope.Pods(ctx, d) // Without pods the diagnosis is only vaguer.
		cause = workload.Diagnose(d, pods)
		a.diagnoses.Set(key, cause, diagnosisTTL)
	}
	podErr, _ := cause.(error)
	return cmp.Or(podErr, errorOf(problem))
}

// deleteIdle deletes the namespace's agents that no endpoint needs. current is the reconciled endpoint, which the cache may not show yet.
func (a *agents) deleteIdle(ctx context.Context, scope *reconcile.Scope, current *agentEndpoint) error {
	all, err := agentNames(ctx, scope)
	if err != nil || len(all) == 0 || len(all) == 1 && contract.Admitted(current, all[0]) {
		return err
	}
	unlock, err := a.manager.LockAgents(ctx, claim.HolderOf(scope))
	if err != nil {
		return err
	}
	defer unlock()
	for _, name := range all {
		idle, err := a.isIdle(ctx, scope, scope.Client, name)
		if idle {
			idle, err = a.isIdle(ctx, scope, scope.APIReader, name)
		}
		if idle {
			err = deleteAgent(ctx, scope, name)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// isIdle reports whether an agent serves nothing, and no endpoint is about to be admitted.
func (a *agents) isIdle(ctx context.Context, scope *reconcile.Scope, from client.Reader, agent string) (bool, error) {
	all, err := reconcile.ListCached(ctx, from, &ngrokv1alpha1.AgentEndpointList{}, client.InNamespace(scope.Namespace))
	mayNeedAgent := func(e *agentEndpoint) bool {
		if e.Status.Admitted != nil {
			return e.Status.Admitted.Agent == agent
		}
		holder := claim.HolderOf(scope)
		holder.Name = e.Name
		return e.Status.ObservedGeneration == 0 || len(a.manager.Claims.HeldBy(holder, v1alpha1.ClaimURL)) > 0
	}
	return err == nil && !slices.ContainsFunc(all, func(e client.Object) bool { return e.GetDeletionTimestamp() == nil && mayNeedAgent(e.(*agentEndpoint)) }), err
}

// agentNames looks at all of an agent's objects, since a restore can bring some back without the ConfigMap that owned them.
func agentNames(ctx context.Context, scope *reconcile.Scope) ([]string, error) {
	found := sets.New[string]()
	for _, list := range []client.ObjectList{
		&corev1.ConfigMapList{}, &appsv1.DeploymentList{}, &rbacv1.RoleBindingList{}, &rbacv1.RoleList{}, &corev1.ServiceAccountList{}, &corev1.SecretList{},
	} {
		objects, err := reconcile.ListCached(ctx, scope.Client, list, client.InNamespace(scope.Namespace), client.HasLabels{agentLabel})
		if err != nil {
			return nil, err
		}
		for _, obj := range objects {
			if obj.GetLabels()[agentLabel] == obj.GetName() {
				found.Insert(obj.GetName())
			}
		}
	}
	return sets.List(found), nil
}

// deleteAgent deletes an agent's objects, including those that have lost their owner reference.
func deleteAgent(ctx context.Context, scope *reconcile.Scope, name string) error {
	if err := scope.ConfirmDeletion(ctx); err != nil {
		return err
	}
	owner, err := scope.For(&corev1.ConfigMap{ObjectMeta: agentMeta(name)})
	if err != nil {
		return err
	}
	if err := owner.RemoveRestored(ctx, &policyv1.PodDisruptionBudget{ObjectMeta: agentMeta(name)}); err != nil && !apierrors.IsForbidden(err) {
		return err
	}
	for _, obj := range append(agentObjects(name), &corev1.ConfigMap{ObjectMeta: agentMeta(name)}) {
		if err := owner.RemoveRestored(ctx, obj); err != nil {
			return err
		}
	}
	return nil
}

// validReason matches the reasons that a condition may have.
var validReason = regexp.MustCompile(`^[A-Za-z]{1,64}$`)

// errorOf turns the problem that a replica reports into an error. It trusts the message, but checks the reason.
func errorOf(problem *contract.Problem) error {
	switch {
	case problem == nil:
		return nil
	case problem.Reason == contract.URLInUse:
		return ngrokapi.URLInUse.Waiting("%w", problem)
	case problem.Reason.Stalled():
		return failure.Stalled(string(problem.Reason), "%w", problem)
	case !validReason.MatchString(string(problem.Reason)):
		return failure.Waiting(string(contract.NgrokAPIError), "%w", problem)
	}
	return failure.Waiting(string(problem.Reason), "%w", problem)
}
