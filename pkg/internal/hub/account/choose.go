package account

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
)

// selection is all that the choice of a ProviderAccount depends on.
type selection struct {
	Request

	cluster       string
	clusterLabels labels.Set
	// namespace is empty for a cluster-scoped object, which a grant for any namespace allows.
	namespace string
	// named is the account that the user asks for, and last the one that the object used before.
	// A spoke can write any name in either, so both count only if that account's grants agree.
	named, last string
}

// choose picks one of a provider's accounts. An object stays with the account that its claims
// name, even if that grants nothing any more. Otherwise exactly one account must suit it.
func choose(all []v1alpha1.ProviderAccount, s selection) (*v1alpha1.ProviderAccount, error) {
	if inUse := findByName(all, s.InUse); inUse != nil {
		return inUse, nil
	}
	granting := filter(all, s.isGrantedBy)
	if named := findByName(granting, s.named); named != nil && !s.HasClaims {
		return named, nil
	}
	suitable := granting
	for _, suits := range []func(v1alpha1.ProviderAccount) bool{s.hasAccountID, s.hasNamesCoveredBy} {
		// If no account passes a test, all stay in: the refusal by the one that is chosen will say more than this could.
		if passing := filter(suitable, suits); len(passing) > 0 {
			suitable = passing
		}
	}

	last := findByName(granting, s.last)
	switch {
	case len(suitable) == 1:
		return &suitable[0], nil
	case s.InUse != "":
		// One other account may stand in, as a renamed one does, but Warren does not guess among several.
		return nil, Missing.Stalled("ProviderAccount %s is gone from the hub; restore it", s.InUse)
	case len(suitable) == 0:
		return nil, s.notGranted(all)
	case last != nil && !s.HasClaims:
		return last, nil
	}
	var names []string
	for _, account := range suitable {
		names = append(names, account.Name)
	}
	slices.Sort(names)
	return nil, Ambiguous.Stalled("ProviderAccounts %s all have a grant for namespace %s of cluster %s; name one in the annotation %s, or narrow them to one on the hub",
		strings.Join(names, ", "), s.namespace, s.cluster, v1alpha1.ProviderAccountAnnotation)
}

// notGranted says why no account has a grant, in the terms of the account that the object asked for or had, if there is one.
func (s selection) notGranted(all []v1alpha1.ProviderAccount) error {
	for _, name := range []string{s.named, s.last} {
		if account := findByName(all, name); account != nil {
			return s.grantsOf(*account).Allows(s.namespace, "")
		}
	}
	for _, account := range all {
		if err := s.grantsOf(account).Withheld(s.namespace, ""); err != nil {
			return err
		}
	}
	why := "none selects the cluster by its labels"
	if len(all) == 0 {
		why = "the hub has none"
	} else if slices.ContainsFunc(all, func(account v1alpha1.ProviderAccount) bool { return len(s.grantsOf(account).grants) > 0 }) {
		why = "those that select the cluster do not list the namespace"
	}
	return NotGranted.Stalled("no ProviderAccount for %s has a grant for namespace %s of cluster %s: %s; add one on the hub, or store a credential in Secret %s",
		s.Provider, s.namespace, s.cluster, why, NamespaceSecret)
}

func (s selection) grantsOf(account v1alpha1.ProviderAccount) Grants {
	return GrantsOf(&account, s.cluster, s.clusterLabels)
}

func (s selection) isGrantedBy(account v1alpha1.ProviderAccount) bool {
	return s.grantsOf(account).Allows(s.namespace, "") == nil
}

func (s selection) hasAccountID(account v1alpha1.ProviderAccount) bool {
	return s.AccountID == "" || strings.TrimSpace(account.Spec.AccountID) == s.AccountID
}

func (s selection) hasNamesCoveredBy(account v1alpha1.ProviderAccount) bool {
	grants := s.grantsOf(account)
	return grants.Allows(s.namespace, s.Hostname) == nil && (s.Domain == "" || grants.AllowsSomeNameIn(s.namespace, s.Domain))
}

func filter(all []v1alpha1.ProviderAccount, keep func(v1alpha1.ProviderAccount) bool) []v1alpha1.ProviderAccount {
	return slices.DeleteFunc(slices.Clone(all), func(account v1alpha1.ProviderAccount) bool { return !keep(account) })
}

func findByName(all []v1alpha1.ProviderAccount, name string) *v1alpha1.ProviderAccount {
	if i := slices.IndexFunc(all, func(account v1alpha1.ProviderAccount) bool { return account.Name == name }); i >= 0 {
		return &all[i]
	}
	return nil
}
