package rbac

import (
	"maps"
	"reflect"
	"slices"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

var clusterWide = []string{metav1.NamespaceAll}

// policy has the grants that apply, by namespace. The empty namespace is the whole cluster.
type policy map[string][]Grant

// newPolicy puts each grant into the namespaces of its scope.
func newPolicy(table []Grant, namespaces map[Scope][]string) policy {
	p := policy{}
	for _, grant := range table {
		for _, namespace := range namespaces[grant.Scope] {
			p[namespace] = append(p[namespace], grant)
		}
	}
	return p
}

func (p policy) objects(account client.ObjectKey) []client.Object {
	objects := []client.Object{&corev1.ServiceAccount{
		TypeMeta:   metav1.TypeMeta{APIVersion: corev1.SchemeGroupVersion.String(), Kind: rbacv1.ServiceAccountKind},
		ObjectMeta: objectMeta(account.Namespace, account.Name),
	}}
	// The name of the roles and bindings includes the namespace, so that two accounts never share one.
	return append(objects, p.roles(account.Name+":"+account.Namespace, account)...)
}

// roles returns the policy's roles and their bindings to an account, all under one name.
func (p policy) roles(name string, account client.ObjectKey) (objects []client.Object) {
	ref := func(kind string) rbacv1.RoleRef {
		return rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: kind, Name: name}
	}
	subjects := []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: account.Namespace, Name: account.Name}}
	for _, namespace := range slices.Sorted(maps.Keys(p)) {
		var rules []rbacv1.PolicyRule
		for _, grant := range p[namespace] {
			if slices.Equal(grant.Rule.ResourceNames, []string{ownAccount}) {
				grant.Rule.ResourceNames = []string{account.Name}
			}
			if !slices.ContainsFunc(rules, func(r rbacv1.PolicyRule) bool { return reflect.DeepEqual(r, grant.Rule) }) {
				rules = append(rules, grant.Rule)
			}
		}
		if namespace == metav1.NamespaceAll {
			objects = append(objects,
				&rbacv1.ClusterRole{TypeMeta: typeMeta("ClusterRole"), ObjectMeta: objectMeta(namespace, name), Rules: rules},
				&rbacv1.ClusterRoleBinding{TypeMeta: typeMeta("ClusterRoleBinding"), ObjectMeta: objectMeta(namespace, name), Subjects: subjects, RoleRef: ref("ClusterRole")})
		} else {
			objects = append(objects,
				&rbacv1.Role{TypeMeta: typeMeta("Role"), ObjectMeta: objectMeta(namespace, name), Rules: rules},
				&rbacv1.RoleBinding{TypeMeta: typeMeta("RoleBinding"), ObjectMeta: objectMeta(namespace, name), Subjects: subjects, RoleRef: ref("Role")})
		}
	}
	return objects
}

func typeMeta(kind string) metav1.TypeMeta {
	return metav1.TypeMeta{APIVersion: rbacv1.SchemeGroupVersion.String(), Kind: kind}
}

func objectMeta(namespace, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: map[string]string{"app.kubernetes.io/part-of": "warren"}}
}

// Permission is one thing that an access review can ask about.
type Permission struct {
	authorizationv1.ResourceAttributes

	// Feature is empty if every feature needs it.
	Feature string
}

// Permissions returns each thing that the hub must be allowed in the spoke.
func (s Spoke) Permissions() (all []Permission) {
	p := s.policy()
	for _, namespace := range slices.Sorted(maps.Keys(p)) {
		for _, grant := range p[namespace] {
			resource, subresource, _ := strings.Cut(grant.Rule.Resources[0], "/")
			names := grant.Rule.ResourceNames
			if len(names) == 0 {
				names = []string{""}
			}
			for _, name := range names {
				for _, verb := range grant.Rule.Verbs {
					all = append(all, Permission{Feature: grant.Feature, ResourceAttributes: authorizationv1.ResourceAttributes{
						Namespace: namespace, Verb: verb, Group: grant.Rule.APIGroups[0], Resource: resource, Subresource: subresource, Name: name,
					}})
				}
			}
		}
	}
	return all
}
