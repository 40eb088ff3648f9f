package cli

import (
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net"
	"net/url"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/warren-operator/warren/pkg/internal/crds"
	"github.com/warren-operator/warren/pkg/internal/reconcile"
)

// parsedValue is a flag that checks what it is given.
type parsedValue struct {
	text string
	set  func(string) error
}

func (v *parsedValue) String() string { return v.text }
func (v *parsedValue) Type() string   { return "value" }

func (v *parsedValue) Set(text string) error {
	v.text = strings.TrimSpace(text)
	return v.set(v.text)
}

// bind adds a flag of one value. An empty one, as a template may render, means the default.
func bind[T any](flags *pflag.FlagSet, into *T, name, byDefault string, parse func(string) (T, error), usage string) {
	if byDefault != "" {
		*into, _ = parse(byDefault)
	}
	initial := *into
	flags.Var(&parsedValue{text: byDefault, set: func(text string) (err error) {
		*into = initial
		if text != "" {
			*into, err = parse(text)
		}
		return err
	}}, name, usage)
}

// bindList adds a flag that may be repeated, or hold several items.
func bindList[T any](flags *pflag.FlagSet, into *[]T, name, separator string, parse func(string) (T, error), usage string) {
	flags.Var(&parsedValue{set: func(text string) error {
		if text == "" {
			return nil
		}
		for item := range strings.SplitSeq(text, separator) {
			if item = strings.TrimSpace(item); item == "" {
				return fmt.Errorf("an item is empty; remove the extra %q", separator)
			}
			parsed, err := parse(item)
			if err != nil {
				return err
			}
			*into = append(*into, parsed)
		}
		return nil
	}}, name, usage)
}

func oneOf[T ~string](choices ...T) func(string) (T, error) {
	return func(text string) (T, error) {
		if i := slices.IndexFunc(choices, func(choice T) bool { return strings.EqualFold(string(choice), text) }); i >= 0 {
			return choices[i], nil
		}
		return "", fmt.Errorf("choose from %q", choices)
	}
}

func matching(pattern, want string) func(string) (string, error) {
	form := regexp.MustCompile(pattern)
	return func(text string) (string, error) {
		if !form.MatchString(text) {
			return "", fmt.Errorf("%q is not %s", text, want)
		}
		return text, nil
	}
}

var (
	parseLabel      = matching(`^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$`, "a name of at most 63 small letters, digits and '-'")
	parseHubID      = matching(`^[0-9a-f]{16}$`, "a hub's ID, which has 16 hexadecimal digits")
	parseHeaderText = matching(`^[ -~]{1,128}$`, "printable ASCII of at most 128 characters")
	parseRegistry   = matching(`^[-a-zA-Z0-9.]+(:\d+)?(/[-a-z0-9._]+)*/?$`, "a registry such as mirror.example.com:5000/team, with no scheme")
)

func parseLogLevel(text string) (level slog.Level, err error) {
	if level.UnmarshalText([]byte(text)) != nil {
		return level, errors.New("choose from debug, info and error")
	}
	return level, nil
}

func parseLeaseDuration(text string) (time.Duration, error) {
	duration, err := time.ParseDuration(text)
	if err != nil || duration < time.Second {
		return 0, errors.New("it must be at least 1s, such as 5s")
	}
	return duration, nil
}

func parseSyncPeriod(text string) (time.Duration, error) {
	if strings.EqualFold(text, "never") {
		return reconcile.Never, nil
	}
	period, err := time.ParseDuration(text)
	if err != nil || period < time.Second {
		return 0, errors.New("it must be at least 1s, such as 10m, or never")
	}
	return min(period, reconcile.Never), nil
}

func parseConcurrency(text string) (int, error) {
	const most = 64
	n, err := strconv.Atoi(text)
	if err != nil || n < 1 || n > most {
		return 0, fmt.Errorf("it must be a whole number from 1 to %d", most)
	}
	return n, nil
}

func parseRate(text string) (float64, error) {
	rate, err := strconv.ParseFloat(text, 64)
	if err != nil || math.IsNaN(rate) || rate < 0 || rate > math.MaxInt32 {
		return 0, errors.New("it must be a number of requests a second, such as 2.5, or 0 for no limit")
	}
	return rate, nil
}

func parseBaseURL(text string) (string, error) {
	u, err := url.Parse(text)
	if err != nil || u.Host == "" || u.User != nil || u.RawQuery != "" || (u.Scheme != "https" && u.Scheme != "http") {
		return "", errors.New("it must be a plain URL that starts with https:// or http://")
	}
	return text, nil
}

func parseCertDir(dir string) (string, error) {
	// The metrics server would fall back to a self-signed certificate in silence.
	_, err := tls.LoadX509KeyPair(filepath.Join(dir, "tls.crt"), filepath.Join(dir, "tls.key"))
	return dir, err
}

const off = "0"

// listenAddress is off if it is the zero value.
type listenAddress struct {
	text, host string
	port       int
}

func (a listenAddress) on() bool { return a.text != "" }

// String gives the form that controller-runtime takes.
func (a listenAddress) String() string {
	if !a.on() {
		return off
	}
	return a.text
}

func parseListenAddress(text string) (listenAddress, error) {
	if text == off {
		return listenAddress{}, nil
	}
	host, portText, err := net.SplitHostPort(text)
	port, portErr := strconv.ParseUint(portText, 10, 16)
	if err != nil || portErr != nil {
		return listenAddress{}, errors.New("write it as HOST:PORT or :PORT, or 0 to turn it off")
	}
	return listenAddress{text: text, host: host, port: int(port)}, nil
}

// parseCRDPattern refuses a pattern that matches nothing, which is a typing mistake.
func parseCRDPattern(pattern string) (string, error) {
	all, err := crds.OfGroup("*")
	if err != nil {
		return "", err
	}
	var known []string
	for _, crd := range all {
		if matchesCRD(pattern, crd) {
			return pattern, nil
		}
		known = append(known, crd.Spec.Group+"/"+crd.Spec.Names.Kind)
	}
	return "", fmt.Errorf("%q matches none of %s", pattern, strings.Join(known, ", "))
}

func matchesCRD(pattern string, crd *crds.CRD) bool {
	// A lone * is to match across the slash too.
	flatten := func(text string) string { return strings.ReplaceAll(strings.ToLower(text), "/", " ") }
	matched, _ := path.Match(flatten(pattern), flatten(crd.Spec.Group+"/"+crd.Spec.Names.Kind))
	return matched
}

func parseDelay(text string) (time.Duration, error) {
	delay, err := time.ParseDuration(text)
	if err != nil || delay < 0 {
		return 0, fmt.Errorf("%q is not a duration such as 90s or 1h", text)
	}
	return delay, nil
}
