package spoke

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"reflect"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/warren-operator/warren/pkg/internal/flagvalue"
	"github.com/warren-operator/warren/pkg/internal/relay"
)

const loadTimeout = 10 * time.Second

// settings are what the Secret relay.Name says.
type settings struct {
	token          relay.JoinToken
	serviceAccount string
	// proxy is nil if the environment decides.
	proxy *url.URL
}

func parseSettings(secret *corev1.Secret) (s settings, err error) {
	read := func(key string) string {
		return strings.TrimSpace(strings.TrimPrefix(string(secret.Data[key]), "\ufeff"))
	}
	invalid := func(key string, err error) error { return fmt.Errorf("%s in the Secret %s: %w", key, secret.Name, err) }
	if s.token, err = relay.ParseJoinToken(read(relay.SettingJoinToken)); err != nil {
		return s, invalid(relay.SettingJoinToken, err)
	}
	if s.serviceAccount, err = flagvalue.ObjectName(read(relay.SettingServiceAccount)); err != nil {
		return s, invalid(relay.SettingServiceAccount, err)
	}
	if text := read(relay.SettingProxy); text != "" {
		if s.proxy, err = relay.ParseProxy(text); err != nil {
			return s, invalid(relay.SettingProxy, err)
		}
	}
	return s, nil
}

func (s settings) equal(other settings) bool { return reflect.DeepEqual(s, other) }

func (s settings) proxyFunc() func(*http.Request) (*url.URL, error) {
	if s.proxy != nil {
		return http.ProxyURL(s.proxy)
	}
	return http.ProxyFromEnvironment
}

// secrets is one reading of the relay's two Secrets.
type secrets struct {
	settings settings
	identity identity
	readAt   time.Time
}

// load reads both Secrets, and makes or renews the key if that is due.
func (r *Relay) load(ctx context.Context, connected bool) (secrets, error) {
	ctx, cancel := context.WithTimeout(ctx, loadTimeout)
	defer cancel()
	secret, err := r.core.Secrets(r.namespace).Get(ctx, relay.Name, metav1.GetOptions{})
	if err != nil {
		return secrets{}, fmt.Errorf("reading the relay's settings: %w", err)
	}
	parsed, err := parseSettings(secret)
	if err != nil {
		return secrets{}, err
	}
	own, err := r.loadIdentity(ctx, parsed.token, connected)
	return secrets{settings: parsed, identity: own, readAt: r.clock.Now()}, err
}

// watchSettings wakes the main loop when the settings change. Each watch begins with the Secret as it is, so no change is missed.
func (r *Relay) watchSettings(ctx context.Context) {
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		watch, err := r.core.Secrets(r.namespace).Watch(ctx, metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector(metav1.ObjectNameField, relay.Name).String()})
		if err != nil {
			return // The main loop reports what is wrong with the Secret.
		}
		defer watch.Stop()
		for range watch.ResultChan() {
			r.recheck.Send()
		}
	}, maxRetryDelay)
}
