package placeholder

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/warren-operator/warren/pkg/internal/failure"
	"github.com/warren-operator/warren/pkg/internal/vault/status"
	"github.com/warren-operator/warren/pkg/internal/workload"
)

const (
	// startTimeout and syncTimeout are how long a pod and then its Secret may take before the delay is reported.
	startTimeout = 30 * time.Second
	syncTimeout  = 10 * time.Second
	// eventPollPeriod is how often a starting pod's events are read, since no watch shows them.
	eventPollPeriod  = 5 * time.Second
	driverPollPeriod = time.Minute
	// rotationFailureWindow is how long a rotation warning counts. A rate-limited sender repeats its event only every five minutes.
	rotationFailureWindow = 8 * time.Minute

	// MaxClassName is the longest name that the driver can mount in any namespace.
	MaxClassName = validation.DNS1123SubdomainMaxLength - 2*(validation.DNS1123LabelMaxLength+1)
)

// diagnose returns the first thing that is wrong, from the driver to the Secret, or nil.
func (o observation) diagnose(now time.Time) error {
	return cmp.Or(checkUnshared(o.secrets), o.checkMount(now), o.checkSync(now))
}

// readyStatus describes a class in which diagnose finds nothing wrong.
func (o observation) readyStatus() status.Status {
	reason := "Synced"
	var parts []string
	for _, secret := range o.secrets {
		part := "Secret " + secret.Name + " is synced"
		if !secret.ExpiresAt.IsZero() {
			part += ", and its certificate expires at " + timestamp(secret.ExpiresAt)
		}
		parts = append(parts, part)
	}
	if len(parts) == 0 {
		reason, parts = "Mounted", []string{"the class is mounted, and has no spec.secretObjects to sync"}
	}
	for _, secret := range o.former {
		parts = append(parts, o.describeFormer(secret))
	}
	return status.Status{Outcome: failure.OutcomeSuccess, Reason: reason, Message: strings.Join(parts, "; ")}
}

var errStarting = status.Starting.Waiting("the placeholder pod is starting")

func (o observation) mounted() bool {
	return o.pod != nil && (o.pod.Status.Phase == corev1.PodRunning || o.mount.Mounted)
}

func (o observation) checkMount(now time.Time) error {
	failedMount := o.warnings["FailedMount"].Message
	switch {
	case o.mounted():
		// The container still matters, since a pod that never gets ready never replaces the previous pod.
		return workload.ContainerProblem(o.pod)
	case o.driverMissing:
		driver := driverOf(o.class)
		return failure.Stalled("DriverMissing", "the cluster has no CSIDriver %s, so nothing can be mounted; %s%s", driver.name, driver.ifMissing, quote("the pod says", failedMount))
	case o.pod == nil && o.refusal != nil:
		return o.refusal
	case o.pod != nil && len(mountName(o.pod.Name, o.class)) > validation.DNS1123SubdomainMaxLength:
		return failure.Stalled("NameTooLong", "the driver cannot mount a class with so long a name; keep it to %d characters", MaxClassName)
	case failedMount != "":
		return failure.Stalled("MountFailed", "%s", failedMount)
	case o.pod != nil && workload.SchedulingProblem(o.pod) != nil:
		// The failure is stalled even if it may pass, so that its event is a Warning and gets noticed.
		problem := failure.Classify(workload.SchedulingProblem(o.pod))
		return failure.Stalled(problem.Reason, "%s", problem.Error())
	case now.Sub(o.since) < startTimeout, o.pod == nil && o.progressing:
		return errStarting
	case o.pod == nil:
		return failure.Waiting("NotMounted", "Deployment %s has no current pod; see `kubectl describe` of it", o.class.Name)
	}
	return cmp.Or(workload.ContainerProblem(o.pod), failure.Waiting("NotMounted", "pod %s has not mounted the class; see `kubectl describe` of it", o.pod.Name))
}

func (o observation) checkSync(now time.Time) error {
	if !o.mounted() {
		return nil
	}
	for _, secret := range o.secrets {
		switch {
		case secret.Foreign:
			return secret.takenError()
		case !secret.Exists:
			return o.missingSecretError(secret, now)
		case secret.missingKey != "":
			return staleError("Secret %s lacks the key %q", secret.Name, secret.missingKey)
		}
		if err := secret.certificate.check(secret.Name, now); err != nil {
			return err
		}
	}
	for _, reason := range []string{"MountRotationFailed", "SecretRotationFailed"} {
		if failed, found := o.warnings[reason]; found && now.Sub(failed.LastTimestamp.Time) < rotationFailureWindow {
			return failure.Stalled("RotationFailed", "the driver could not refresh the class: %s", failed.Message)
		}
	}
	if o.outOfDate() {
		return staleError("the pod has mounted other versions than those in Secret %s", o.secrets[0].Name)
	}
	return nil
}

func staleError(format string, args ...any) error {
	return failure.Stalled("SecretStale", "%s; turn on the driver's enableSecretRotation, "+
		"or delete the Secret, which Warren then has made again after a short gap", fmt.Sprintf(format, args...))
}

// syncFailure is the driver's reason for not making a Secret, if it gave one.
func (o observation) syncFailure() string { return o.warnings["FailedToCreateSecret"].Message }

// justMounted reports whether the driver is still within its time to make the Secrets.
func (o observation) justMounted(now time.Time) bool {
	return now.Sub(o.since) < syncTimeout || slices.ContainsFunc(o.pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && now.Sub(c.LastTransitionTime.Time) < syncTimeout
	})
}

func (o observation) missingSecretError(secret Secret, now time.Time) error {
	failed := o.syncFailure()
	switch {
	case failed == "" && o.justMounted(now):
		return errStarting
	case o.wasDeleted(secret, now):
		return o.deletedSecretError(secret, now)
	}
	return failure.Stalled("SecretNotSynced", "the class is mounted but the driver has not made Secret %s; %s%s",
		secret.Name, driverOf(o.class).ifNotSynced, quote("the driver says", failed))
}

// quote returns another component's message as a suffix for Warren's own, or "" if there is none.
func quote(who, says string) string {
	if says == "" {
		return ""
	}
	return "; " + who + ": " + says
}

func timestamp(at time.Time) string { return at.UTC().Format(time.RFC3339) }
