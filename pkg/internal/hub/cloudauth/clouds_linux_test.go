package cloudauth

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"

	"github.com/warren-operator/warren/e2e/testcloud"
	"github.com/warren-operator/warren/pkg/internal/kubeconfig"
	"github.com/warren-operator/warren/pkg/internal/kubeconfig/cloudplugin"
)

// cluster is an API server that answers each request with the name of its user.
type cluster struct {
	t      *testing.T
	server *httptest.Server
	tokens func() *Tokens
}

func newCluster(t *testing.T, authenticate func(*http.Request) (string, error)) *cluster {
	t.Helper()
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		user, err := authenticate(r)
		if err != nil {
			t.Log("The cluster refuses a token:", err)
			w.WriteHeader(http.StatusUnauthorized)
		}
		_, _ = io.WriteString(w, user)
	}))
	t.Cleanup(server.Close)
	return &cluster{t: t, server: server, tokens: func() *Tokens { return New(clock.RealClock{}) }}
}

// signIn returns the user that a new replica is, given a stanza as "[NAME=VALUE ...] COMMAND [ARGUMENT ...]" and a rule for it.
func (c *cluster) signIn(stanza, rule string) (string, error) {
	c.t.Helper()
	words, env := strings.Fields(stanza), []map[string]string{}
	for ; strings.Contains(words[0], "="); words = words[1:] {
		name, value, _ := strings.Cut(words[0], "=")
		env = append(env, map[string]string{"name": name, "value": value})
	}
	plugin, err := json.Marshal(map[string]any{"apiVersion": "client.authentication.k8s.io/v1beta1", "command": words[0], "args": words[1:], "env": env})
	require.NoError(c.t, err)
	authority, err := json.Marshal(testcloud.Authority(c.server))
	require.NoError(c.t, err)
	allowed, err := kubeconfig.ParseExecRule("https://127.0.0.1 " + rule)
	require.NoError(c.t, err)
	config, err := kubeconfig.Parse(fmt.Appendf(nil, `{"clusters": [{"name": "c", "cluster": {"server": %q, "certificate-authority-data": %s}}],
		"users": [{"name": "u", "user": {"exec": %s}}], "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}]}`, c.server.URL, authority, plugin),
		kubeconfig.Policy{Exec: []kubeconfig.ExecRule{allowed}, Cloud: c.tokens().SignIn})
	require.NoError(c.t, err)

	client, err := rest.HTTPClientFor(config)
	require.NoError(c.t, err)
	req, err := http.NewRequestWithContext(c.t.Context(), http.MethodGet, config.Host, nil)
	require.NoError(c.t, err)
	resp, err := client.Do(req)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	user, err := io.ReadAll(resp.Body)
	return string(user), err
}

func (c *cluster) expectUser(want, stanza string) {
	c.t.Helper()
	user, err := c.signIn(stanza, stanza)
	require.NoError(c.t, err, stanza)
	assert.Equal(c.t, want, user, stanza)
}

// expectRefusal also checks that the message is the same each time, though the cloud's reply is not.
func (c *cluster) expectRefusal(mention, stanza, rule string) {
	c.t.Helper()
	var first, second *cloudplugin.SignInError
	_, err := c.signIn(stanza, rule)
	require.ErrorAs(c.t, err, &first, stanza)
	_, err = c.signIn(stanza, rule)
	require.ErrorAs(c.t, err, &second, stanza)
	assert.Contains(c.t, first.Message, mention)
	assert.True(c.t, first.Refused, first.Message)
	assert.Equal(c.t, first, second)
}

func setenv(t *testing.T, variables ...string) {
	t.Helper()
	for _, variable := range variables {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
}

func writeTemp(t *testing.T, content string) string {
	t.Helper()
	file := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(file, []byte(content), 0o600))
	return file
}

func newEKS(t *testing.T) (*testcloud.AWS, *cluster) {
	t.Helper()
	aws := testcloud.NewAWS(t)
	return aws, newCluster(t, func(r *http.Request) (string, error) { return aws.Authenticate("east", r) })
}

func TestEKSAcceptsTheTokenForEachToolsStanza(t *testing.T) {
	if !isolated(t) {
		return
	}
	const hub, spoke = testcloud.HubRole, testcloud.SpokeRole
	aws, east := newEKS(t)
	setenv(t, aws.IRSA()...)
	setenv(t, "AWS_CONFIG_FILE="+writeTemp(t, fmt.Sprintf("[profile prod]\nrole_arn = %s\nrole_session_name = prod\nweb_identity_token_file = %s\n",
		hub, os.Getenv("AWS_WEB_IDENTITY_TOKEN_FILE"))))

	east.expectUser(hub+" warren eu-west-1", "aws --region eu-west-1 eks get-token --cluster-name east --output json")
	east.expectUser(spoke+" warren eu-west-1", "aws --region eu-west-1 eks get-token --cluster-name east --output json --role "+spoke)
	east.expectUser(hub+" prod eu-west-1", "AWS_PROFILE=prod AWS_STS_REGIONAL_ENDPOINTS=regional aws eks get-token --output json --cluster-name east --region eu-west-1")
	east.expectUser(spoke+" ops ap-south-1", "AWS_DEFAULT_REGION=ap-south-1 aws-iam-authenticator token -i east -s ops -r "+spoke)
	east.expectUser(spoke+" warren us-east-2", "argocd-k8s-auth aws --cluster-name east --role-arn "+spoke)
	const asPartner = "aws-iam-authenticator token -i east -r " + testcloud.PartnerRole
	east.expectUser(testcloud.PartnerRole+" warren us-east-2", asPartner+" --external-id "+testcloud.ExternalID)

	for stanza, mention := range map[string]string{
		asPartner:                               "HTTP 403 (AccessDenied)",
		asPartner + " -e another":               "HTTP 403 (AccessDenied)",
		"aws eks get-token --cluster-name west": "the cluster does not accept the hub's token",
		"aws eks get-token --cluster-name east --role-arn " + spoke + "-admin": "HTTP 403 (AccessDenied); check that the role's trust policy allows the hub's AssumeRole",
		"AWS_PROFILE=laptop aws eks get-token --cluster-name east":             `no AWS profile "laptop"`,
	} {
		east.expectRefusal(mention, stanza, stanza)
	}
	require.NoError(t, os.WriteFile(os.Getenv("AWS_WEB_IDENTITY_TOKEN_FILE"), []byte("another.clusters.token"), 0o600))
	east.expectRefusal("(InvalidIdentityToken)", "argocd-k8s-auth aws --cluster-name east", "argocd-k8s-auth aws --cluster-name east")
}

func TestEKSAcceptsAPodIdentityAndAHubWithNoneIsTold(t *testing.T) {
	if !isolated(t) {
		return
	}
	const stanza = "aws eks get-token --cluster-name east"
	aws, east := newEKS(t)
	setenv(t, aws.NoIdentity()...)
	east.expectRefusal("the hub has no identity at AWS", stanza, stanza)

	setenv(t, aws.PodIdentity()...)
	east.expectUser(testcloud.HubRole+" eks-hub us-east-1", stanza)
}

func TestUnderAWildcardOnlyAClustersOwnAddressGetsItsToken(t *testing.T) {
	if !isolated(t) {
		return
	}
	const rule, role = "aws --region * eks get-token --cluster-name *", " --role " + testcloud.SpokeRole
	aws, reached := testcloud.NewAWS(t), make(chan struct{}, 16)
	east := newCluster(t, func(r *http.Request) (string, error) {
		reached <- struct{}{}
		return aws.Authenticate("east", r)
	})
	aws.Endpoints["eu-west-1/east"], aws.Endpoints["eu-west-1/prod"] = east.server.URL, "https://PROD.gr7.eu-west-1.eks.amazonaws.com"
	setenv(t, aws.IRSA()...)

	east.expectRefusal("127.0.0.1 is not the address of cluster prod", "aws --region eu-west-1 eks get-token --cluster-name prod"+role, rule+role)
	east.expectRefusal("no cluster east in eu-west-2", "aws --region eu-west-2 eks get-token --cluster-name east"+role, rule+role)
	east.expectRefusal("allow its role eks:DescribeCluster", "aws --region eu-west-1 eks get-token --cluster-name east", rule)
	assert.Empty(t, reached)

	user, err := east.signIn("aws --region eu-west-1 eks get-token --cluster-name east"+role, rule+role)
	require.NoError(t, err)
	assert.Equal(t, testcloud.SpokeRole+" warren eu-west-1", user)
}

func TestGKEAcceptsTheTokenOfAHubOnGKEOrElsewhere(t *testing.T) {
	if !isolated(t) {
		return
	}
	const plugin, impersonating = "gke-gcloud-auth-plugin", "gke-gcloud-auth-plugin --impersonate_service_account="
	google := testcloud.NewGoogle(t)
	east := newCluster(t, google.Authenticate)
	east.tokens = func() *Tokens {
		tokens := New(clock.RealClock{})
		tokens.fetch = func(ctx context.Context, request cloudplugin.Request) (token, error) {
			return fetchGKE(ctx, request.(cloudplugin.GKE), google.URL)
		}
		return tokens
	}
	for _, environment := range [][]string{google.OnGKE(), google.Federated("")} {
		setenv(t, environment...)
		east.expectUser(testcloud.HubAccount, plugin)
		east.expectUser(testcloud.HubAccount, plugin+" --use_application_default_credentials")
		east.expectUser(testcloud.HubAccount, "argocd-k8s-auth gcp")
		east.expectUser(testcloud.SpokeAccount, impersonating+testcloud.SpokeAccount)
		east.expectRefusal("Token Creator on owner@example.com", impersonating+"owner@example.com", impersonating+"*")
	}
	east.tokens = func() *Tokens { return New(clock.RealClock{}) }
	east.expectUser(testcloud.HubAccount, plugin)
	setenv(t, google.Federated("another-pool")...)
	east.expectRefusal("HTTP 400 (invalid_grant)", plugin, plugin)
	setenv(t, "GOOGLE_APPLICATION_CREDENTIALS=/missing")
	east.expectRefusal("the hub has no identity at Google Cloud", plugin, plugin)
}

func TestAKSAcceptsTheTokenForEachToolsStanza(t *testing.T) {
	if !isolated(t) {
		return
	}
	const other, kubelogin = "2c2c2c2c-0000-4000-8000-00000000000c", "kubelogin get-token --server-id " + testcloud.AKSServer
	entra := testcloud.NewEntra(t)
	east := newCluster(t, func(r *http.Request) (string, error) { return r.Header.Get("Authorization"), nil })
	east.expectRefusal("the hub has no identity at Microsoft Entra", kubelogin, kubelogin)
	setenv(t, entra.WorkloadIdentity()...)
	entra.Federate(testcloud.HubClient, func() string { return "of-the-hub" })
	east.expectRefusal("HTTP 400 (AADSTS700016)", kubelogin+" --client-id "+other, kubelogin+" --client-id *")
	east.expectRefusal("HTTP 400 (AADSTS90002)", kubelogin+" --tenant-id "+other, kubelogin+" --tenant-id *")
	entra.Federate(other, func() string { return "of-the-other" })

	east.expectUser("Bearer of-the-hub", kubelogin+" --login workloadidentity")
	east.expectUser("Bearer of-the-hub", kubelogin+" --login azurecli")
	east.expectUser("Bearer of-the-hub",
		kubelogin+" --environment AzurePublicCloud --client-id 80faf920-1908-4b52-b5ef-a8e7bedfc67a --tenant-id "+testcloud.Tenant+" --login devicecode")
	east.expectUser("Bearer of-the-other", fmt.Sprintf(
		"AAD_ENVIRONMENT_NAME=AzurePublicCloud AAD_LOGIN_METHOD=workloadidentity AZURE_AUTHORITY_HOST=%s AZURE_CLIENT_ID=%s AZURE_FEDERATED_TOKEN_FILE=%s AZURE_TENANT_ID=%s argocd-k8s-auth azure",
		os.Getenv("AZURE_AUTHORITY_HOST"), other, os.Getenv("AZURE_FEDERATED_TOKEN_FILE"), testcloud.Tenant))

	require.NoError(t, os.WriteFile(os.Getenv("AZURE_FEDERATED_TOKEN_FILE"), []byte("another.clusters.token"), 0o600))
	east.expectRefusal("HTTP 401 (AADSTS700213)", kubelogin, kubelogin)
}

func TestACloudThatIsDownIsNoRefusal(t *testing.T) {
	if !isolated(t) {
		return
	}
	// Nothing listens on this port in the test's own network namespace.
	const closed = "127.0.0.1:1"
	setenv(t, testcloud.NewAWS(t).IRSA()...)
	setenv(t, testcloud.NewEntra(t).WorkloadIdentity()...)
	setenv(t, "AWS_ENDPOINT_URL_STS=http://"+closed, "AWS_MAX_ATTEMPTS=1", "AZURE_AUTHORITY_HOST=https://"+closed, "GCE_METADATA_HOST="+closed)
	for request, want := range map[cloudplugin.Request]error{
		cloudplugin.EKS{Cluster: "east"}: noAnswer("AWS"), cloudplugin.GKE{}: errNoMetadataServer, cloudplugin.AKS{}: noAnswer("Microsoft Entra"),
	} {
		_, err := fetch(t.Context(), request)
		assert.Equal(t, want, err)
	}
}
