package rig

import (
	"context"
	"encoding/base64"
	"fmt"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
)

const tokenLifetime = 30 * 24 * time.Hour

const kubeconfigFormat = `apiVersion: v1
kind: Config
clusters:
- name: %[1]s
  cluster:
    server: %[2]s
    certificate-authority-data: %[3]s
users:
- name: %[1]s
  user:
    token: %[4]s
contexts:
- name: %[1]s
  context:
    cluster: %[1]s
    user: %[1]s
current-context: %[1]s
`

// Account is all it takes to reach a cluster as one user.
type Account struct {
	Cluster string
	Server  string
	CA      []byte
	// User is the name that the audit log records.
	User  string
	Token string
}

// Kubeconfig renders the account as a kubeconfig that refers to no file.
func (a Account) Kubeconfig() []byte {
	return fmt.Appendf(nil, kubeconfigFormat, a.Cluster, a.Server, base64.StdEncoding.EncodeToString(a.CA), a.Token)
}

// At returns the account with another server address, such as a Proxy's.
func (a Account) At(server string) Account {
	a.Server = server
	return a
}

func (c *Cluster) account(user, token string) Account {
	return Account{Cluster: c.Name, Server: "https://" + c.addr.String(), CA: c.rig.identity.certificates, User: user, Token: token}
}

// NewAccount makes a ServiceAccount with no permissions. Its name starts with prefix.
func (c *Cluster) NewAccount(ctx context.Context, prefix string) (Account, error) {
	owner := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, GenerateName: prefix + "-"}}
	// The server makes kube-system in the background, possibly after it reports ready.
	if err := Await(ctx, func(ctx context.Context) error { return c.Create(ctx, owner) }); err != nil {
		return Account{}, fmt.Errorf("making a ServiceAccount in %s: %w", c.Name, err)
	}
	request := &authenticationv1.TokenRequest{
		Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(tokenLifetime.Seconds()))},
	}
	if err := c.SubResource("token").Create(ctx, owner, request); err != nil {
		return Account{}, fmt.Errorf("requesting a token in %s: %w", c.Name, err)
	}
	return c.account(serviceaccount.MakeUsername(owner.Namespace, owner.Name), request.Status.Token), nil
}

// NewAdmin makes a ServiceAccount that may do anything. Its name starts with prefix.
func (c *Cluster) NewAdmin(ctx context.Context, prefix string) (Account, error) {
	account, err := c.NewAccount(ctx, prefix)
	if err != nil {
		return Account{}, err
	}
	return account, c.Bind(ctx, account, "cluster-admin")
}

// Bind gives the account a ClusterRole in every namespace.
func (c *Cluster) Bind(ctx context.Context, account Account, clusterRole string) error {
	return c.Create(ctx, &rbacv1.ClusterRoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: account.User + ":" + clusterRole},
		RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: clusterRole},
		Subjects:   []rbacv1.Subject{{APIGroup: rbacv1.GroupName, Kind: rbacv1.UserKind, Name: account.User}},
	})
}
