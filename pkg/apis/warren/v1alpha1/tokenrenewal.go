package v1alpha1

// RenewTokenAnnotation on a kubeconfig Secret has the hub renew the ServiceAccount token in it. Its value is
// the lifetime to ask for, such as 2160h.
const RenewTokenAnnotation = "warren.dev/renew-token"

// ConditionTokenRenewal is on a MemberCluster whose Secret has RenewTokenAnnotation. It is False while the hub cannot renew the token.
const ConditionTokenRenewal = "TokenRenewal"

// The reasons of ConditionTokenRenewal.
const (
	ReasonRenewalScheduled = "Scheduled"
	ReasonRenewalFailed    = "RenewalFailed"
	ReasonTokenExpired     = "TokenExpired"
)
