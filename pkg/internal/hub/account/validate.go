package account

import (
	metav1validation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/hostname"
)

// Validate finds what the schema lets through and could never match anything.
func Validate(spec v1alpha1.ProviderAccountSpec) field.ErrorList {
	var errs field.ErrorList
	root := field.NewPath("spec")
	if name := spec.SecretRef.Name; len(validation.IsDNS1123Subdomain(name)) > 0 {
		errs = append(errs, field.Invalid(root.Child("secretRef", "name"), name, "must be the name of a Secret in the hub's namespace"))
	}
	for i, grant := range spec.Grants {
		path := root.Child("grants").Index(i)
		errs = append(errs, metav1validation.ValidateLabelSelector(grant.ClusterSelector,
			metav1validation.LabelSelectorValidationOptions{}, path.Child("clusterSelector"))...)
		for j, namespace := range grant.Namespaces {
			if len(validation.IsDNS1123Label(namespace)) > 0 {
				errs = append(errs, field.Invalid(path.Child("namespaces").Index(j), namespace, "must be a namespace's name; leave the list out to allow all"))
			}
		}
		for j, typed := range grant.Hostnames {
			if _, err := hostname.Clean(typed); err != nil {
				errs = append(errs, field.Invalid(path.Child("hostnames").Index(j), typed, "must be like app.example.com or *.example.com"))
			}
		}
	}
	return errs
}
