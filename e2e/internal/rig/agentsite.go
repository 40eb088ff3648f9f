package rig

import (
	"context"
	"errors"
	"io"
	"slices"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/warren-operator/warren/config"
	ngrokv1alpha1 "github.com/warren-operator/warren/pkg/apis/ngrok/v1alpha1"
)

// AgentName is that of each AgentSite's objects.
const AgentName = "warren-agent"

// AgentSite is a namespace in which agents run with no hub: the caller does the hub's part.
type AgentSite struct {
	Cluster   *Cluster
	Namespace string
	Ngrok     Ngrok
}

// NewAgentSite starts a simulator, and gives an existing namespace what a hub
// would. Agents there hold the account's own authtoken, and may read the named Secrets.
func (c *Cluster) NewAgentSite(ctx context.Context, namespace string, secrets ...string) (*AgentSite, error) {
	edge, err := c.rig.startNgrok()
	if err := errors.Join(err, c.installAgentEndpoints(ctx)); err != nil {
		return nil, err
	}
	own, read := metav1.ObjectMeta{Namespace: namespace, Name: AgentName}, []string{"list", "watch"}
	for _, object := range []client.Object{
		&corev1.ServiceAccount{ObjectMeta: own},
		&corev1.ConfigMap{ObjectMeta: own},
		&corev1.Secret{ObjectMeta: own, StringData: map[string]string{"authtoken": edge.Account.Authtoken}},
		&rbacv1.Role{ObjectMeta: own, Rules: []rbacv1.PolicyRule{
			{Verbs: read, APIGroups: []string{ngrokv1alpha1.GroupVersion.Group}, Resources: []string{"agentendpoints"}},
			{Verbs: read, APIGroups: []string{"discovery.k8s.io"}, Resources: []string{"endpointslices"}},
			{Verbs: read, APIGroups: []string{""}, Resources: []string{"secrets"}, ResourceNames: slices.Concat(secrets, []string{AgentName})},
			{Verbs: []string{"list", "watch", "patch"}, APIGroups: []string{""}, Resources: []string{"configmaps"}, ResourceNames: []string{AgentName}},
		}},
		&rbacv1.RoleBinding{
			ObjectMeta: own,
			RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "Role", Name: AgentName},
			Subjects:   []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: namespace, Name: AgentName}},
		},
	} {
		if err := c.Create(ctx, object); err != nil {
			return nil, err
		}
	}
	return &AgentSite{Cluster: c, Namespace: namespace, Ngrok: edge}, nil
}

func (c *Cluster) installAgentEndpoints(ctx context.Context) error {
	var crd apiextensionsv1.CustomResourceDefinition
	manifest, err := config.CRDs.ReadFile("crd/ngrok.k8s.ngrok.com_agentendpoints.yaml")
	if err := errors.Join(err, yaml.Unmarshal(manifest, &crd)); err != nil {
		return err
	}
	if err := c.Create(ctx, &crd); client.IgnoreAlreadyExists(err) != nil {
		return err
	}
	return Await(ctx, func(ctx context.Context) error {
		return c.List(ctx, &ngrokv1alpha1.AgentEndpointList{}, client.Limit(1))
	})
}

// Start starts a replica, and does not wait for it to be ready.
func (s *AgentSite) Start(ctx context.Context, options AgentOptions) (*Agent, error) {
	options.Namespace, options.Name = s.Namespace, AgentName
	return s.Cluster.StartAgent(ctx, s.Ngrok, options)
}

// StartBeside builds a main package, named from the checkout's root, and runs it
// with EDGE_ADDR, EDGE_CA and AUTHTOKEN in its environment.
func (s *AgentSite) StartBeside(ctx context.Context, pkg string, args ...string) (kill func() error, err error) {
	program, err := s.Cluster.rig.Build(ctx, pkg, io.Discard)
	if err != nil {
		return nil, err
	}
	env := []string{"EDGE_ADDR=" + s.Ngrok.AgentAddr, "EDGE_CA=" + string(s.Ngrok.CA()), "AUTHTOKEN=" + s.Ngrok.Account.Authtoken}
	process, err := s.Cluster.rig.start(s.Cluster.path(s.Namespace+"-beside.log"), program, args, env)
	if err != nil {
		return nil, err
	}
	return process.kill, nil
}

// Admit sets the admission of an AgentEndpoint, which it creates if need be. It
// fills in the admission's UID and Agent if they are empty.
func (s *AgentSite) Admit(ctx context.Context, name string, admission ngrokv1alpha1.Admission) (*ngrokv1alpha1.AgentEndpoint, error) {
	endpoint := &ngrokv1alpha1.AgentEndpoint{
		ObjectMeta: metav1.ObjectMeta{Namespace: s.Namespace, Name: name},
		Spec:       ngrokv1alpha1.AgentEndpointSpec{URL: admission.URL, Upstream: admission.Upstream},
	}
	if s.Cluster.Get(ctx, client.ObjectKeyFromObject(endpoint), endpoint) != nil {
		if err := s.Cluster.Create(ctx, endpoint); err != nil {
			return nil, err
		}
	}
	if admission.UID == "" {
		admission.UID = endpoint.UID
	}
	if admission.Agent == "" {
		admission.Agent = AgentName
	}
	endpoint.Status.Admitted = &admission
	return endpoint, s.Cluster.Status().Update(ctx, endpoint)
}

// Clear deletes the namespace's AgentEndpoints.
func (s *AgentSite) Clear(ctx context.Context) error {
	return s.Cluster.DeleteAllOf(ctx, &ngrokv1alpha1.AgentEndpoint{}, client.InNamespace(s.Namespace))
}
