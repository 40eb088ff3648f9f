package enroll

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/url"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/admin/kubeclient"
	"github.com/warren-operator/warren/pkg/internal/feature"
	"github.com/warren-operator/warren/pkg/internal/hostname"
)

// Addition is a request to register a cluster, or to register it again.
type Addition struct {
	Settings

	Features feature.List
	Name     string
	Hub      kubeclient.Hub
	// Spoke may be nil if DialOut is enabled. The cluster then joins with a token.
	Spoke   *kubeclient.Cluster
	DialOut DialOut
	// Self confirms that the spoke is meant to be the hub's own cluster.
	Self bool
}

// Plan is what an Addition would write.
type Plan struct {
	// InSpoke is applied first, in order.
	InSpoke []client.Object

	features feature.List
	hub      kubeclient.Hub
	replicas []kubeclient.Replica
	existing registration
	access   access
	account  client.ObjectKey
	address  *clientcmdapi.Cluster
	// proxy is nil unless the hub is to reach the address through one. It may have a password.
	proxy   *url.URL
	choices Choices
	member  *v1alpha1.MemberCluster
	// relay is nil unless the cluster dials out. Such a plan has no address and no proxy.
	relay *relayPlan
}

// Plan works out what to write, and only reads. It refuses whatever suggests a mix-up of clusters.
func (a Addition) Plan(ctx context.Context, progress Progress) (p *Plan, err error) {
	p = &Plan{features: a.Features, hub: a.Hub}
	if p.existing, err = lookUp(ctx, a.Hub, a.Name); err != nil {
		return nil, err
	}
	dialsOut, err := a.dialsOut(p.existing)
	if err != nil {
		return nil, err
	}
	if err := a.checkClusters(ctx, p.existing); err != nil {
		return nil, err
	}
	if p.replicas, err = a.Hub.Replicas(ctx); err != nil {
		return nil, err
	}
	if p.choices, err = a.withPrevious(p.existing); err != nil {
		return nil, err
	}
	if dialsOut {
		return p, a.planDialOut(ctx, p)
	}
	if p.address, err = address(ctx, a.Hub, p.replicas, a.Spoke, p.choices); err != nil {
		return nil, err
	}
	if p.proxy, err = p.chooseProxy(a.Spoke, progress); err != nil {
		return nil, err
	}
	if p.proxy == nil && hostname.IsLoopbackURL(p.address.Server) {
		progress.Warn(p.address.Server + " is a loopback address, which a hub in a pod cannot reach; if yours is in one, pass --server")
	}
	p.member = a.member(a.Hub, a.Name, p.existing.member)
	p.access = accessTo(a.Spoke, a.Hub, a.Name, p.existing)
	p.account = p.access.account(p.choices.accountNamespace())
	return p, p.planSpoke(ctx)
}

// checkClusters refuses a mix-up of clusters, and a spoke that is too old.
func (a Addition) checkClusters(ctx context.Context, existing registration) error {
	switch {
	case existing.secret != nil && !existing.hasKubeconfig():
		return fmt.Errorf("the hub's Secret %s is not a registration, and would be overwritten; choose another name", a.Hub.Key(a.Name))
	case a.Spoke == nil:
		return nil
	case a.Spoke.ID == a.Hub.ID && !a.Self:
		return fmt.Errorf("%s is the hub's own cluster; name the spoke with --context and the hub with --hub-context, or pass --self to have the hub serve itself", a.Spoke.Name)
	case existing.isOfAnotherCluster(a.Spoke):
		return fmt.Errorf("the hub already has a cluster named %[1]s, and %[2]s is a different one; choose another name, or first run `warren cluster remove %[1]s`", a.Name, a.Spoke.Name)
	}
	_, err := a.Spoke.CheckVersion(ctx)
	return err
}

func (p *Plan) planSpoke(ctx context.Context) error {
	spoke := p.access.spoke
	for _, name := range append(slices.Clone(p.member.Spec.Namespaces), p.account.Namespace) {
		switch err := spoke.Get(ctx, client.ObjectKey{Name: name}, &corev1.Namespace{}); {
		case client.IgnoreNotFound(err) != nil:
			return fmt.Errorf("%s: %w", spoke.Name, err)
		case err != nil && slices.Contains(p.member.Spec.Namespaces, name):
			return fmt.Errorf("%s has no namespace %q; create it, or correct --namespaces", spoke.Name, name)
		case err != nil: // Only the ServiceAccount's namespace is created.
			p.InSpoke = append(p.InSpoke, &corev1.Namespace{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Namespace"}, ObjectMeta: metav1.ObjectMeta{Name: name}})
		}
	}
	renewal := p.choices.renewAnnotation()
	if p.relay != nil {
		renewal = p.existing.renewAnnotation() // A token from before serves until the relay has joined.
	}
	p.InSpoke = append(p.InSpoke, p.rbacObjects(p.member, renewal != "")...)
	return nil
}

// formerRBACObjects returns what the registration needed before this run.
func (p *Plan) formerRBACObjects() []client.Object {
	return p.rbacObjects(p.existing.member, p.existing.renewAnnotation() != "")
}

// rbacObjects returns the ServiceAccount, roles and bindings that a MemberCluster's settings call for.
func (p *Plan) rbacObjects(member *v1alpha1.MemberCluster, renewsToken bool) []client.Object {
	needs := p.features.Needs(member)
	needs.InstallCRDs, needs.RenewToken = ptr.Deref(p.choices.InstallCRDs, true), renewsToken
	objects := needs.Objects(p.account)
	for _, object := range objects {
		object.SetLabels(labels.Merge(object.GetLabels(), p.access.labels()))
	}
	return objects
}

// InHub returns what is written to the hub, in order, with the credentials redacted.
func (p *Plan) InHub() ([]client.Object, error) {
	secret := &corev1.Secret{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"}}
	var err error
	key := v1alpha1.KubeconfigKey
	if p.relay == nil {
		err = p.fillSecret(secret, redacted, withoutCredential(p.proxy))
	} else {
		key, err = v1alpha1.RelayKey, p.fillRelaySecret(secret)
	}
	secret.Data, secret.StringData = nil, map[string]string{key: string(secret.Data[key])}
	return []client.Object{p.member, secret}, err
}

// fillSecret writes the kubeconfig and its annotations into a Secret, and keeps whatever else the Secret holds.
func (p *Plan) fillSecret(secret *corev1.Secret, token string, proxy *url.URL) error {
	name, cluster := p.member.Name, p.address.DeepCopy()
	if proxy != nil {
		cluster.ProxyURL = proxy.String()
	}
	kubeconfig, err := clientcmd.Write(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{name: cluster},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: {Token: token}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}},
		CurrentContext: name,
	})
	if err != nil {
		return err
	}
	choices, err := json.Marshal(p.choices)
	if err != nil {
		return err
	}
	secret.Namespace, secret.Name = p.member.Namespace, name
	metav1.SetMetaDataLabel(&secret.ObjectMeta, v1alpha1.KubeconfigLabel, "true")
	metav1.SetMetaDataAnnotation(&secret.ObjectMeta, choicesAnnotation, string(choices))
	metav1.SetMetaDataAnnotation(&secret.ObjectMeta, accessAnnotation, p.access.annotation())
	setRenewAnnotation(secret, p.choices.renewAnnotation())
	if secret.Data == nil {
		secret.Data = map[string][]byte{}
	}
	secret.Data[v1alpha1.KubeconfigKey] = kubeconfig
	delete(secret.Data, v1alpha1.RelayKey)
	return nil
}

const rootCAConfigMap = "kube-root-ca.crt"

// address returns how the hub is to reach the spoke: as the user does, or from
// within if it runs there, unless the user chose otherwise.
func address(ctx context.Context, hub kubeclient.Hub, replicas []kubeclient.Replica, spoke *kubeclient.Cluster, chosen Choices) (*clientcmdapi.Cluster, error) {
	userConfig := rest.CopyConfig(spoke.Config)
	if err := rest.LoadTLSFiles(userConfig); err != nil {
		return nil, fmt.Errorf("%s: %w", spoke.Name, err)
	}
	cluster := &clientcmdapi.Cluster{Server: userConfig.Host, TLSServerName: userConfig.ServerName, CertificateAuthorityData: userConfig.CAData}
	if server := ptr.Deref(chosen.Server, ""); server != "" {
		cluster.Server = server
	} else if spoke.ID == hub.ID && runsInPods(ctx, hub, replicas) {
		cluster.Server, cluster.TLSServerName = kubeclient.InClusterServer, ""
		// The user may come in through a gateway that has another authority.
		if root := (&corev1.ConfigMap{}); hub.Get(ctx, hub.Key(rootCAConfigMap), root) == nil {
			cluster.CertificateAuthorityData = []byte(root.Data[corev1.ServiceAccountRootCAKey])
		}
	}
	cluster.TLSServerName = cmp.Or(ptr.Deref(chosen.TLSServerName, ""), cluster.TLSServerName)
	if authority := ptr.Deref(chosen.CertificateAuthority, nil); len(authority) > 0 {
		cluster.CertificateAuthorityData = authority
	}

	switch {
	case !strings.HasPrefix(cluster.Server, "https://"):
		return nil, fmt.Errorf("%s is reached without TLS, which would expose the hub's token; pass the API server's https:// address as --server", spoke.Name)
	case userConfig.Insecure && len(cluster.CertificateAuthorityData) == 0:
		return nil, fmt.Errorf("%s skips TLS verification, which the hub does not; pass --certificate-authority", spoke.Name)
	}
	return cluster, nil
}

// runsInPods reports whether the hub runs in pods. It assumes so unless no replica has a pod of its name.
func runsInPods(ctx context.Context, hub kubeclient.Hub, replicas []kubeclient.Replica) bool {
	return len(replicas) == 0 || slices.ContainsFunc(replicas, func(replica kubeclient.Replica) bool {
		return !apierrors.IsNotFound(hub.Get(ctx, hub.Key(replica.Name), &corev1.Pod{}))
	})
}
