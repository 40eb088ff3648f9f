package cli

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/warren-operator/warren/pkg/internal/admin/enroll"
	"github.com/warren-operator/warren/pkg/internal/features"
	"github.com/warren-operator/warren/pkg/internal/flagvalue"
	"github.com/warren-operator/warren/pkg/internal/relay"
)

// dialOutFlags are the flags of `cluster add` for a cluster that dials out.
type dialOutFlags struct {
	enabled    bool
	hubAddress string
	proxy      string
	joinWithin time.Duration
}

func (f *dialOutFlags) bind(flags *pflag.FlagSet) {
	flags.BoolVar(&f.enabled, "dial-out", false, "have a relay in the spoke connect to the hub; with no spoke named, print a join token for the spoke's chart")
	flagvalue.Bind(flags, &f.hubAddress, "hub-address", "", relay.ParseAddress, "the `HOST:PORT` at which that relay reaches the hub")
	// flagvalue would quote a malformed URL, password and all.
	flags.StringVar(&f.proxy, "https-proxy", "", "the `URL` of a proxy for it to go through; empty for none")
	flagvalue.Bind(flags, &f.joinWithin, "join-within", "24h", flagvalue.DurationAtLeast(time.Second), "the `duration` after which an unused join token expires")
}

func (f *dialOutFlags) parse(flags *pflag.FlagSet) (enroll.DialOut, error) {
	if f.proxy = strings.TrimSpace(f.proxy); f.proxy != "" {
		if _, err := relay.ParseProxy(f.proxy); err != nil {
			return enroll.DialOut{}, fmt.Errorf("--https-proxy: %w", err)
		}
	}
	return enroll.DialOut{
		Enabled: ifGiven(flags, "dial-out", f.enabled), HubAddress: f.hubAddress, HTTPSProxy: ifGiven(flags, "https-proxy", f.proxy), JoinWithin: f.joinWithin,
	}, nil
}

// printInvitation prints the token alone to the standard output, so that a script can take it, and how to use it to the standard error.
func printInvitation(cmd *cobra.Command, name string, invitation enroll.Invitation) {
	values := "--set-file relay.joinToken=FILE --set relay.image=" + invitation.Image
	if namespaces := invitation.Spec.Namespaces; len(namespaces) > 0 {
		values += " --set 'namespaces={" + strings.Join(namespaces, ",") + "}'"
	}
	if disabled := invitation.Spec.DisabledFeatures; len(disabled) > 0 {
		enabled := slices.DeleteFunc(features.All.Names(), func(name string) bool { return slices.Contains(disabled, name) })
		values += " --set 'features={" + strings.Join(enabled, ",") + "}'"
	}
	fmt.Fprintf(cmd.ErrOrStderr(), `%s is registered, and waits for its relay. This join token works once, until %s.
Whoever has it can join as %[1]s. Save it in a FILE, and run this against the spoke:

  helm upgrade --install warren-spoke charts/warren-spoke -n %[3]s --create-namespace \
    %[4]s

`, name, invitation.Expires.Format(time.RFC3339), enroll.DefaultAccountNamespace, values)
	fmt.Fprintln(cmd.OutOrStdout(), invitation.JoinToken)
}
