package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	metav1validation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/client-go/util/cert"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/admin/enroll"
	"github.com/warren-operator/warren/pkg/internal/admin/kubeclient"
	"github.com/warren-operator/warren/pkg/internal/features"
	"github.com/warren-operator/warren/pkg/internal/flagvalue"
)

const (
	dryRunOff    = "none"
	dryRunClient = "client"
)

type addCommand struct {
	spoke    spokeFlags
	settings settingsFlags
	dialOut  dialOutFlags
	wait     bool
	timeout  time.Duration
	dryRun   string
	output   format
}

func newAddCommand() *cobra.Command {
	c := &addCommand{}
	cmd := &cobra.Command{
		Use:   "add NAME (--context SPOKE | --spoke-kubeconfig FILE | --self | --dial-out)",
		Short: "Register a cluster, or rotate its credential",
		Long: `Register a cluster with the hub.

With your own credentials, this makes a ServiceAccount and its roles in the spoke,
stores a kubeconfig for it on the hub, and waits until the hub serves the cluster.

--context is the SPOKE. The hub is the current context, or --hub-context.
kubectl's --as, --user and --token apply to the spoke, and to the hub as --hub-as and so on.

With --dial-out the spoke connects to the hub instead, through a relay that this
installs. If you cannot reach the spoke, leave it out: you then get a join token
to give to the spoke's chart.

Run it again to change a setting or to rotate the credential. Settings that you
leave out are kept, and the old credential is revoked once the hub uses the new.`,
		Example: `  warren cluster add east --context east-admin --label env=prod
  warren cluster add shop --spoke-kubeconfig shop.yaml --namespaces shop,payments
  warren cluster add kind --context kind-spoke --server https://spoke-control-plane:6443
  warren cluster add hub --self
  warren cluster add lab --context lab --dial-out --hub-address hub.example.com:443
  warren cluster add factory --dial-out --hub-address hub.example.com:443 > factory.token
  warren cluster add east --context east-admin --dry-run -o yaml`,
		Args:              oneClusterName,
		ValidArgsFunction: c.spoke.hubFlags.completeClusters,
		RunE:              c.run,
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	c.spoke.bind(cmd)
	c.settings.bind(cmd)
	c.dialOut.bind(flags)
	flags.BoolVar(&c.wait, "wait", true, "wait until the hub serves the cluster")
	flagvalue.Bind(flags, &c.timeout, "timeout", "2m", parseTimeout, "the `duration` to wait for that")
	flagvalue.Bind(flags, &c.dryRun, "dry-run", dryRunOff, flagvalue.OneOf(dryRunOff, dryRunClient), "write nothing, and show what would be written")
	flags.Lookup("dry-run").NoOptDefVal = dryRunClient
	bindOutput(cmd, &c.output, formatYAML)
	return cmd
}

func (c *addCommand) validate() error {
	if !c.spoke.named() && !c.spoke.self && !c.dialOut.enabled {
		return errors.New("say which cluster to add: --context names the spoke, --spoke-kubeconfig its file, and --self the hub's own cluster; " +
			"with --dial-out and none of these, you get a join token for the spoke's chart")
	}
	if c.output != "" && c.dryRun == dryRunOff {
		return errors.New("--output works only with --dry-run")
	}
	return nil
}

func (c *addCommand) run(cmd *cobra.Command, args []string) error {
	settings, err := c.settings.parse(cmd.Flags())
	dialOut, dialOutErr := c.dialOut.parse(cmd.Flags())
	if err := errors.Join(c.validate(), err, dialOutErr); err != nil {
		return err
	}
	hub, spoke, err := c.spoke.connectBoth(cmd.Context())
	if err != nil {
		return err
	}
	out, progress := cmd.OutOrStdout(), progressOf(cmd)
	plan, err := enroll.Addition{
		Settings: settings, Features: features.All, Name: args[0], Hub: hub, Spoke: spoke, Self: c.spoke.self, DialOut: dialOut,
	}.Plan(cmd.Context(), progress)
	if err != nil {
		return err
	}
	if c.dryRun != dryRunOff {
		inHub, err := plan.InHub()
		if err != nil {
			return err
		}
		if spoke != nil {
			err = c.show(out, "the spoke, "+spoke.Name, plan.InSpoke)
		}
		return errors.Join(err, c.show(out, "the hub, "+hub.Name, inHub))
	}
	if invitation, invites := plan.Invitation(); invites {
		if err = plan.Apply(cmd.Context(), 0, progress); err == nil {
			printInvitation(cmd, args[0], invitation)
		}
		return err
	}
	fmt.Fprintf(out, "Adding %s (%s) to the hub (%s, namespace %s)\n", args[0], spoke.Name, hub.Name, hub.Namespace)
	if !c.wait {
		c.timeout = 0
	}
	return plan.Apply(cmd.Context(), c.timeout, progress)
}

func (c *addCommand) show(out io.Writer, where string, objects []client.Object) error {
	if c.output != formatYAML {
		fmt.Fprintf(out, "Would write to %s:\n", where)
		for _, object := range objects {
			fmt.Fprintln(out, indent+kubeclient.Describe(object))
		}
		return nil
	}
	for _, object := range objects {
		manifest, err := yaml.Marshal(object)
		if err != nil {
			return err
		}
		fmt.Fprintf(out, "---\n# For %s\n%s", where, manifest)
	}
	return nil
}

// settingsFlags are the flags that `cluster add` remembers from one run to the next.
type settingsFlags struct {
	labels           []string
	namespaces       []string
	allNamespaces    bool
	disabledFeatures []string
	clusterDomain    string
	server           string
	tlsServerName    string
	authority        []byte
	keepProxyURL     bool
	accountNamespace string
	installCRDs      bool
	tokenLifetime    string
}

func (f *settingsFlags) bind(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringSliceVarP(&f.labels, "label", "l", nil, "labels for grants to select, as KEY=VALUE; KEY- removes one")
	flagvalue.BindList(flags, &f.namespaces, "namespaces", ",", flagvalue.DNSLabel, "serve only these `namespaces` of the spoke")
	flags.BoolVarP(&f.allNamespaces, "all-namespaces", "A", false, "undo --namespaces")
	flagvalue.BindList(flags, &f.disabledFeatures, "disable-features", ",", flagvalue.OneOf(features.All.Names()...),
		"`features` to turn off and grant nothing for: "+strings.Join(features.All.Names(), ", "))
	flagvalue.Bind(flags, &f.clusterDomain, "cluster-domain", "", parseDomain, "the spoke's DNS `domain` (default: cluster.local)")
	flagvalue.Bind(flags, &f.server, "server", "", parseServer, "the spoke's `URL` as the hub sees it (default: the one that you use)")
	flags.StringVar(&f.tlsServerName, "tls-server-name", "", "the name that the hub expects in the certificate at that address")
	flagvalue.Bind(flags, &f.authority, "certificate-authority", "", readAuthority, "a PEM `file` of the authority that the hub trusts at that address")
	flags.BoolVar(&f.keepProxyURL, "keep-proxy-url", true, "have the hub use your kubeconfig's proxy-url too, if the hub allows that")
	flagvalue.Bind(flags, &f.accountNamespace, "service-account-namespace", enroll.DefaultAccountNamespace, flagvalue.DNSLabel, "the spoke's `namespace` for the ServiceAccount")
	flags.BoolVar(&f.installCRDs, "install-crds", true, "allow the hub to install its CRDs in the spoke")
	flagvalue.Bind(flags, &f.tokenLifetime, "token-lifetime", enroll.DefaultTokenLifetime, enroll.ParseTokenLifetime,
		"the `lifetime` of the hub's token, which the hub renews, or unlimited for one that needs no renewal")
	cmd.MarkFlagsMutuallyExclusive("namespaces", "all-namespaces")
	completeChoices(cmd, "disable-features", features.All.Names()...)
}

func (f *settingsFlags) parse(flags *pflag.FlagSet) (enroll.Settings, error) {
	// An unset shell variable must not open the whole cluster.
	if flags.Changed("namespaces") && len(f.namespaces) == 0 {
		return enroll.Settings{}, errors.New("--namespaces is empty; name some, or pass --all-namespaces")
	}
	set, drop, err := parseLabelEdits(f.labels)
	settings := enroll.Settings{
		Namespaces:       ifGiven(flags, "namespaces", asSet(f.namespaces)),
		DisabledFeatures: ifGiven(flags, "disable-features", asSet(f.disabledFeatures)),
		ClusterDomain:    ifGiven(flags, "cluster-domain", f.clusterDomain),
		SetLabels:        set,
		DropLabels:       drop,
		Choices: enroll.Choices{
			Server:               ifGiven(flags, "server", f.server),
			TLSServerName:        ifGiven(flags, "tls-server-name", f.tlsServerName),
			CertificateAuthority: ifGiven(flags, "certificate-authority", f.authority),
			KeepProxyURL:         ifGiven(flags, "keep-proxy-url", f.keepProxyURL),
			AccountNamespace:     ifGiven(flags, "service-account-namespace", f.accountNamespace),
			InstallCRDs:          ifGiven(flags, "install-crds", f.installCRDs),
			TokenLifetime:        ifGiven(flags, "token-lifetime", f.tokenLifetime),
		},
	}
	if f.allNamespaces {
		settings.Namespaces = &[]string{}
	}
	return settings, err
}

func ifGiven[T any](flags *pflag.FlagSet, name string, value T) *T {
	if !flags.Changed(name) {
		return nil
	}
	return &value
}

func asSet(items []string) []string { return slices.Compact(slices.Sorted(slices.Values(items))) }

func parseServer(text string) (string, error) {
	if _, err := flagvalue.BaseURL(text); err != nil || !strings.HasPrefix(text, "https://") {
		return "", errors.New("it must be a plain URL, such as https://HOST:PORT")
	}
	return text, nil
}

func parseDomain(text string) (string, error) {
	if len(validation.IsDNS1123Subdomain(strings.TrimSuffix(text, "."))) > 0 {
		return "", errors.New("it must be a DNS name in small letters")
	}
	return text, nil
}

// parseLabelEdits reads KEY=VALUE and KEY-, as `kubectl label` does.
func parseLabelEdits(items []string) (set labels.Set, drop []string, err error) {
	set = labels.Set{}
	for _, item := range items {
		key, value, assigns := strings.Cut(strings.TrimSpace(item), "=")
		switch dropped, drops := strings.CutSuffix(key, "-"); {
		case v1alpha1.IsSourceLabel(key):
			return nil, nil, fmt.Errorf("--label has %s, which only the hub sets, on clusters from Argo CD or Cluster API; choose another key", key)
		case assigns:
			set[key] = value
		case drops:
			drop = append(drop, dropped)
		default:
			return nil, nil, fmt.Errorf("--label has %q; write KEY=VALUE, or KEY- to remove one", item)
		}
	}
	return set, drop, metav1validation.ValidateLabels(set, field.NewPath("--label")).ToAggregate()
}

// readAuthority keeps only the certificates, in case the file holds a key too.
func readAuthority(file string) ([]byte, error) {
	data, err := os.ReadFile(file) //nolint:gosec // The user names a file of their own.
	if err != nil {
		return nil, err
	}
	// A byte-order mark, as Windows editors add, would hide the first certificate.
	text, _, err := transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), data)
	if err != nil {
		return nil, err
	}
	certificates, err := cert.ParseCertsPEM(text)
	if err != nil {
		return nil, fmt.Errorf("it must be a file of PEM certificates: %w", err)
	}
	return cert.EncodeCertificates(certificates...)
}
