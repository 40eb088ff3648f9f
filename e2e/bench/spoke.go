package main

import (
	"context"
	"errors"
	"fmt"
	"slices"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"sigs.k8s.io/controller-runtime/pkg/client"
	secretsstorev1 "sigs.k8s.io/secrets-store-csi-driver/apis/v1"

	"github.com/warren-operator/warren/e2e/internal/rig"
	warrenv1alpha1 "github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
)

const operatorAccount = "operator"

// spoke is one cluster: a namespace of a shared API server, and an account there.
type spoke struct {
	name      string
	server    *rig.Cluster
	namespace string
	account   rig.Account
}

// newSpokes makes spokes on the servers in turn, and does not register them.
func (f *fleet) newSpokes(ctx context.Context, count int, servers ...*rig.Cluster) ([]*spoke, error) {
	spokes, first := make([]*spoke, count), f.spokesMade
	f.spokesMade += count
	return spokes, inParallel(ctx, count, func(ctx context.Context, i int) (err error) {
		s := &spoke{name: fmt.Sprint("cluster-", first+i), server: servers[i%len(servers)]}
		s.namespace = f.hub.Namespace + "-" + s.name
		spokes[i] = s
		return s.open(ctx)
	})
}

// open puts the account in the spoke's own namespace, which gives it a queue of
// its own in the API server.
func (s *spoke) open(ctx context.Context) error {
	if err := s.server.CreateNamespace(ctx, s.namespace); err != nil {
		return err
	}
	user := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: s.namespace, Name: operatorAccount}}
	if err := s.server.Create(ctx, user); err != nil {
		return err
	}
	token := &authenticationv1.TokenRequest{}
	if err := s.server.SubResource("token").Create(ctx, user, token); err != nil {
		return err
	}
	s.account = s.server.Account(serviceaccount.MakeUsername(user.Namespace, user.Name), token.Status.Token)
	return nil
}

func (f *fleet) addSpokes(ctx context.Context, count int) error {
	spokes, err := f.newSpokes(ctx, count, f.bench.spokeServers...)
	if err != nil {
		return err
	}
	return f.register(ctx, spokes...)
}

// register makes each MemberCluster first, so that its namespaces apply from the start.
func (f *fleet) register(ctx context.Context, spokes ...*spoke) error {
	f.spokes = append(f.spokes, spokes...)
	return inParallel(ctx, len(spokes), func(ctx context.Context, i int) error {
		if err := f.hubClient().Create(ctx, spokes[i].member()); err != nil {
			return err
		}
		return f.hubClient().Create(ctx, spokes[i].secret())
	})
}

// unregister deletes all the Secrets first, or their MemberClusters would be made again.
func (f *fleet) unregister(ctx context.Context, spokes ...*spoke) error {
	f.spokes = slices.DeleteFunc(slices.Clone(f.spokes), func(s *spoke) bool { return slices.Contains(spokes, s) })
	return errors.Join(
		inParallel(ctx, len(spokes), func(ctx context.Context, i int) error { return f.hubClient().Delete(ctx, spokes[i].secret()) }),
		inParallel(ctx, len(spokes), func(ctx context.Context, i int) error { return f.hubClient().Delete(ctx, spokes[i].member()) }),
	)
}

func (f *fleet) hubClient() client.Client {
	return client.NewNamespacedClient(f.hub.Cluster, f.hub.Namespace)
}

func (s *spoke) secret() *corev1.Secret { return rig.KubeconfigSecret(s.name, s.account.Kubeconfig()) }

func (s *spoke) member() *warrenv1alpha1.MemberCluster {
	return &warrenv1alpha1.MemberCluster{
		ObjectMeta: metav1.ObjectMeta{Name: s.name},
		Spec:       warrenv1alpha1.MemberClusterSpec{Namespaces: []string{s.namespace}},
	}
}

// class returns a SecretProviderClass that asks for a placeholder.
func (s *spoke) class(name string) *secretsstorev1.SecretProviderClass {
	return &secretsstorev1.SecretProviderClass{
		ObjectMeta: metav1.ObjectMeta{Namespace: s.namespace, Name: name, Annotations: map[string]string{"warren.dev/placeholder": "true"}},
		Spec:       secretsstorev1.SecretProviderClassSpec{Provider: "azure"},
	}
}

func className(i int) string { return fmt.Sprint("class-", i) }

func (s *spoke) createClasses(ctx context.Context, count int) error {
	return inParallel(ctx, count, func(ctx context.Context, i int) error { return s.server.Create(ctx, s.class(className(i))) })
}

// revise makes a change that the class's placeholder must follow.
func (s *spoke) revise(ctx context.Context, class string, revision int) error {
	patch := fmt.Appendf(nil, `{"spec":{"parameters":{"revision":"%d"}}}`, revision)
	return s.server.Patch(ctx, s.class(class), client.RawPatch(types.MergePatchType, patch))
}
