// Package flagvalue declares command-line flags that validate their values as they are set.
// pkg/cli and the features call it. A parser's error is shown to the user after the flag's
// name, so it says what a valid value looks like.
package flagvalue

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/validation"
)

// Bind adds a flag that has one value. An empty value, as a template may render, means the default.
func Bind[T any](flags *pflag.FlagSet, into *T, name, byDefault string, parse func(string) (T, error), usage string) {
	if byDefault != "" {
		*into, _ = parse(byDefault)
	}
	initial := *into
	flags.Func(name, usage, func(text string) (err error) {
		*into = initial
		if text = strings.TrimSpace(text); text != "" {
			*into, err = parse(text)
		}
		return err
	})
	flags.Lookup(name).DefValue = byDefault
}

// BindList adds a flag that may be repeated, or hold several items.
func BindList[T any](flags *pflag.FlagSet, into *[]T, name, separator string, parse func(string) (T, error), usage string) {
	flags.Func(name, usage, func(text string) error {
		if text = strings.TrimSpace(text); text == "" {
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
	})
}

// OneOf returns a parser that accepts each of the choices, in any letter case.
func OneOf[T ~string](choices ...T) func(string) (T, error) {
	return func(text string) (T, error) {
		if i := slices.IndexFunc(choices, func(choice T) bool { return strings.EqualFold(string(choice), text) }); i >= 0 {
			return choices[i], nil
		}
		return "", fmt.Errorf("choose from %q", choices)
	}
}

// Matching returns a parser that accepts what matches a regular expression, and otherwise says what it wants.
func Matching(pattern, want string) func(string) (string, error) {
	form := regexp.MustCompile(pattern)
	return func(text string) (string, error) {
		if !form.MatchString(text) {
			return "", fmt.Errorf("%q is not %s", text, want)
		}
		return text, nil
	}
}

// DNSLabel parses a name such as a namespace's.
var DNSLabel = Matching(`^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$`, "a name of at most 63 small letters, digits and '-'")

// ObjectName parses a name such as a Secret's, which may have dots.
func ObjectName(text string) (string, error) {
	name := strings.TrimSpace(text)
	if len(validation.IsDNS1123Subdomain(name)) > 0 {
		return "", fmt.Errorf("%q is not a name; write one of small letters, digits, '-' and '.', with no namespace", name)
	}
	return name, nil
}

// ObjectNames parses each item of a list with ObjectName.
func ObjectNames(items []string) (names []string, _ error) {
	for _, item := range items {
		name, err := ObjectName(item)
		if err != nil {
			return nil, err
		}
		names = append(names, name)
	}
	return names, nil
}

// Duration parses a duration that is not negative.
var Duration = DurationAtLeast(0)

// DurationAtLeast returns a parser that refuses a shorter duration.
func DurationAtLeast(shortest time.Duration) func(string) (time.Duration, error) {
	return func(text string) (time.Duration, error) {
		duration, err := time.ParseDuration(text)
		if err != nil || duration < shortest {
			return 0, fmt.Errorf("%q is not a duration of at least %s, such as 30s or 1h", text, shortest)
		}
		return duration, nil
	}
}

// BaseURL parses the URL of an HTTP API.
func BaseURL(text string) (string, error) {
	u, err := url.Parse(text)
	if err != nil || u.Host == "" || u.User != nil || u.RawQuery != "" || (u.Scheme != "https" && u.Scheme != "http") {
		return "", errors.New("it must be a plain URL that starts with https:// or http://")
	}
	return text, nil
}

// LogLevel parses the level of a log.
func LogLevel(text string) (level slog.Level, err error) {
	if level.UnmarshalText([]byte(text)) != nil {
		return level, errors.New("choose from debug, info and error")
	}
	return level, nil
}

// Off turns a listen address off.
const Off = "0"

// Address is an address to listen on. The zero value is Off.
type Address struct {
	text, Host string
	Port       int
}

// On reports whether anything is to listen.
func (a Address) On() bool { return a.text != "" }

// String gives the form that controller-runtime takes.
func (a Address) String() string {
	if !a.On() {
		return Off
	}
	return a.text
}

// ParseAddress parses HOST:PORT, :PORT or Off.
func ParseAddress(text string) (Address, error) {
	if text == Off {
		return Address{}, nil
	}
	host, portText, err := net.SplitHostPort(text)
	port, portErr := strconv.ParseUint(portText, 10, 16)
	if err != nil || portErr != nil {
		return Address{}, errors.New("write it as HOST:PORT or :PORT, or 0 to turn it off")
	}
	return Address{text: text, Host: host, Port: int(port)}, nil
}

// ReadEnvironment sets each flag that was not given from WARREN_<FLAG>.
func ReadEnvironment(flags *pflag.FlagSet) error {
	var errs []error
	flags.VisitAll(func(flag *pflag.Flag) {
		variable := "WARREN_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
		if value := strings.TrimSpace(os.Getenv(variable)); value != "" && !flag.Changed {
			if err := flags.Set(flag.Name, value); err != nil {
				errs = append(errs, fmt.Errorf("%s: %w", variable, err))
			}
		}
	})
	return errors.Join(errs...)
}
