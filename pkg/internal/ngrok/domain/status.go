package domain

import (
	"cmp"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	ingressv1alpha1 "github.com/warren-operator/warren/pkg/apis/ngrok/ingress/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/failure"
	ngrokapi "github.com/warren-operator/warren/pkg/internal/ngrok/api"
	"github.com/warren-operator/warren/pkg/internal/reconcile"
)

const (
	conditionCreated     = "DomainCreated"
	conditionCertificate = "CertificateReady"
	conditionDNS         = "DNSConfigured"
)

// setStatus copies the reservation that serves a host into a Domain's status, and returns an error while its certificate is awaited.
func setStatus(scope *reconcile.Scope, d *domain, host string, reserved ngrokapi.Domain) (certificateErr error) {
	status := ingressv1alpha1.DomainStatus{
		ObservedGeneration: d.Generation, Conditions: d.Status.Conditions,
		ID: reserved.ID, Domain: host, CNAMETarget: reserved.CNAMETarget, ACMEChallengeCNAMETarget: reserved.ACMEChallengeCNAMETarget,
	}
	if reserved.Domain != host {
		// The ID stays empty, as ngrok-operator would release that reservation with the Domain if the cluster went back to it.
		status.ID, status.CoveredByWildcardDomain, status.WildcardID = "", reserved.Domain, reserved.ID
	}
	status.ResolvesTo = append(status.ResolvesTo, reserved.ResolvesTo...)
	if reserved.Certificate != nil {
		status.Certificate = &ingressv1alpha1.Certificate{ID: reserved.Certificate.ID}
	}
	if policy := reserved.CertificatePolicy; policy != nil {
		status.CertificateManagementPolicy = &ingressv1alpha1.CertificateManagementPolicy{Authority: policy.Authority, PrivateKeyType: policy.PrivateKeyType}
	}
	progress := "ngrok has yet to obtain it"
	if managed := reserved.CertificateStatus; managed != nil {
		status.CertificateManagementStatus = &ingressv1alpha1.CertificateManagementStatus{RenewsAt: timeOf(managed.RenewsAt)}
		if job := managed.ProvisioningJob; job != nil {
			progress = cmp.Or(job.Msg, progress)
			status.CertificateManagementStatus.ProvisioningJob = &ingressv1alpha1.ProvisioningJob{
				ErrorCode: ptr.Deref(job.ErrorCode, ""), Message: job.Msg, StartedAt: timeOf(&job.StartedAt), RetriesAt: timeOf(job.RetriesAt),
			}
		}
	}

	certificate, dns := "CertificateReady", "DomainCreated"
	if status.CertificateManagementPolicy == nil && status.CNAMETarget == "" {
		certificate, dns = "NgrokManaged", "NgrokManaged"
	}
	if awaitsCertificate(status) {
		records := fmt.Sprintf("point a CNAME for %s at %s", reserved.Domain, status.CNAMETarget)
		if status.ACMEChallengeCNAMETarget != "" {
			records += ", and one for its _acme-challenge at " + status.ACMEChallengeCNAMETarget
		}
		certificateErr = failure.Waiting("ProvisioningError", "there is no certificate (%s); %s", progress, records)
	}
	d.Status = status
	scope.SetOutcome(&d.Status.Conditions, conditionCertificate, certificate, certificateErr)
	scope.SetOutcome(&d.Status.Conditions, conditionDNS, dns, certificateErr)
	return certificateErr
}

func awaitsCertificate(status ingressv1alpha1.DomainStatus) bool {
	return status.CertificateManagementPolicy != nil && status.Certificate == nil
}

func timeOf(text *string) *metav1.Time {
	parsed, err := time.Parse(time.RFC3339, ptr.Deref(text, ""))
	if err != nil {
		return nil
	}
	return new(metav1.NewTime(parsed).Rfc3339Copy())
}
