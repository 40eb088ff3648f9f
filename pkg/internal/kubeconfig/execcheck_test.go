package kubeconfig

import (
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/transport"

	"github.com/warren-operator/warren/pkg/internal/kubeconfig/cloudplugin"
)

const (
	role      = "arn:aws:iam::111122223333:role/team/warren"
	guid      = "1b1b1b1b-0000-4000-8000-00000000000b"
	kubelogin = "kubelogin get-token --server-id " + cloudplugin.AKSServerID
	getToken  = "aws eks get-token --cluster-name east"
)

// withStanza returns a kubeconfig for "[NAME=VALUE ...] COMMAND [ARGUMENT ...]". Its apiVersion is one that old tools wrote, and client-go has dropped.
func withStanza(stanza string) string {
	words, env := strings.Split(stanza, " "), []map[string]string{}
	for ; len(words) > 1 && strings.Contains(words[0], "="); words = words[1:] {
		name, value, _ := strings.Cut(words[0], "=")
		env = append(env, map[string]string{"name": name, "value": value})
	}
	plugin, err := json.Marshal(map[string]any{"apiVersion": "client.authentication.k8s.io/v1alpha1", "command": words[0], "args": words[1:], "env": env})
	if err != nil {
		panic(err)
	}
	return withUser("exec: " + string(plugin))
}

// parseWith returns the token that the hub would get for a kubeconfig, if any.
func parseWith(t *testing.T, text string, rules ...string) (config *rest.Config, asked cloudplugin.Request, err error) {
	t.Helper()
	policy := Policy{Cloud: func(request cloudplugin.Request) transport.WrapperFunc {
		asked = request
		return func(base http.RoundTripper) http.RoundTripper { return base }
	}}
	for _, text := range rules {
		rule, err := ParseExecRule(text)
		require.NoError(t, err)
		policy.Exec = append(policy.Exec, rule)
	}
	config, err = Parse([]byte(text), policy)
	return config, asked, err
}

var printedRule = regexp.MustCompile(`--allow-exec='([^']*)'$`)

func ruleIn(t *testing.T, refusal error) string {
	t.Helper()
	require.Error(t, refusal)
	match := printedRule.FindStringSubmatch(refusal.Error())
	require.NotNil(t, match, refusal)
	return match[1]
}

func TestACloudsStanzaIsRefusedWithTheRuleThatHasTheHubAnswerIt(t *testing.T) {
	t.Setenv("PATH", "")
	t.Setenv("AZURE_AUTHORITY_HOST", "")
	t.Setenv("AZURE_FEDERATED_TOKEN_FILE", "/var/run/token")
	east := cloudplugin.EKS{Cluster: "east"}
	inIreland := cloudplugin.EKS{Cluster: "east", Region: "eu-west-1", RoleARN: role}
	for stanza, want := range map[string]cloudplugin.Request{
		"aws --region eu-west-1 eks get-token --cluster-name east --output json --role " + role:                                         inIreland,
		"AWS_STS_REGIONAL_ENDPOINTS=regional aws eks get-token --output json --cluster-name east --region eu-west-1 --role-arn " + role: inIreland,
		"AWS_STS_REGIONAL_ENDPOINTS=regional AWS_DEFAULT_REGION=eu-west-1 aws-iam-authenticator token -i east -r " + role:               inIreland,
		"AWS_PROFILE= aws eks get-token --cluster-name=east":                                                                            east,
		"AWS_PROFILE=default /missing/bin/aws eks get-token --cluster-id east":                                                          east,
		"argocd-k8s-auth aws --cluster-name east --profile prod":                                                                        cloudplugin.EKS{Cluster: "east", Profile: "prod"},
		"gke-gcloud-auth-plugin": cloudplugin.GKE{},
		`C:\gcloud\gke-gcloud-auth-plugin.exe --use_application_default_credentials`: cloudplugin.GKE{},
		"argocd-k8s-auth gcp": cloudplugin.GKE{},
		kubelogin + " -l workloadidentity --client-id " + strings.ToUpper(guid):                                                      cloudplugin.AKS{ClientID: guid},
		kubelogin + " --environment AzurePublicCloud --client-id 80faf920-1908-4b52-b5ef-a8e7bedfc67a --login devicecode -t " + guid: cloudplugin.AKS{TenantID: guid},
		"AZURE_AUTHORITY_HOST=https://login.microsoftonline.com/ AZURE_FEDERATED_TOKEN_FILE=/var/run/token argocd-k8s-auth azure":    cloudplugin.AKS{},
	} {
		_, _, refusal := parseWith(t, withStanza(stanza))
		rule := ruleIn(t, refusal)
		assert.Equal(t, "https://east.example.com "+stanza, rule)

		config, asked, err := parseWith(t, withStanza(stanza), rule)
		require.NoError(t, err, stanza)
		assert.Equal(t, want, asked, stanza)
		assert.Nil(t, config.ExecProvider)
		assert.NotNil(t, config.WrapTransport)
	}
}

func TestNoRuleLetsASecretChooseAnEndpointAnAuthorityAScopeOrAFile(t *testing.T) {
	t.Setenv("PATH", "")
	for stanza, cause := range map[string]string{
		getToken + " --endpoint-url https://" + token:                       "may not set the option --endpoint-url",
		getToken + " --ca-bundle=/" + token:                                 "may not set the option --ca-bundle",
		getToken + " --endpoint=https://" + token:                           "may not set the option --endpoint",
		getToken + " --region " + token + ".example.com#":                   "--region must be a region",
		getToken + " --cluster-name prod":                                   "give different values",
		getToken + " --role-arn":                                            "must be a role's ARN",
		getToken + " -p" + token:                                            "malformed option",
		"aws eks get-token":                                                 "names no cluster",
		"aws sts " + token:                                                  "is not `aws eks get-token`",
		"AWS_ENDPOINT_URL_STS=https://" + token + " " + getToken:            "may not set the variable AWS_ENDPOINT_URL_STS",
		"AWS_CONFIG_FILE=/" + token + " " + getToken:                        "may not set the variable AWS_CONFIG_FILE",
		"AWS_WEB_IDENTITY_TOKEN_FILE=/" + token + " " + getToken:            "may not set the variable",
		"AWS_SECRET_ACCESS_KEY=" + token + " " + getToken:                   "may not set the variable",
		"HTTPS_PROXY=http://" + token + " " + getToken:                      "may not set the variable",
		"GOOGLE_APPLICATION_CREDENTIALS=/" + token + " argocd-k8s-auth gcp": "may not set the variable",
		"GCE_METADATA_HOST=" + token + " gke-gcloud-auth-plugin":            "may not set the variable",
		"kubelogin get-token --server-id https://" + token:                  "--server-id must be AKS's own",
		"AAD_SERVER_APPLICATION_ID=" + guid + " argocd-k8s-auth azure":      "must be AKS's own",
		kubelogin + " --authority-host https://" + token:                    "not the hub's own authority",
		"AZURE_AUTHORITY_HOST=https://" + token + " " + kubelogin:           "not the hub's own authority",
		kubelogin + " --federated-token-file /" + token:                     "not the hub's own file",
		"AZURE_FEDERATED_TOKEN_FILE=/" + token + " argocd-k8s-auth azure":   "not the hub's own file",
		kubelogin + " --tenant-id ../" + token:                              "must be a tenant's ID",
		kubelogin + " --client-secret " + token:                             "may not set the option --client-secret",
		kubelogin + " --login msi":                                          "must be workloadidentity",
	} {
		_, _, refusal := parseWith(t, withStanza(stanza))
		require.ErrorContains(t, refusal, cause, stanza)
		assert.NotContains(t, refusal.Error(), token)

		_, asked, err := parseWith(t, withStanza(stanza), "https://east.example.com "+stanza, ruleIn(t, refusal))
		require.ErrorContains(t, err, cause, stanza)
		assert.NotContains(t, err.Error(), token)
		assert.Nil(t, asked)
	}
}

func TestEKSMustVouchForAHostUnlessItsRuleHasNoWildcard(t *testing.T) {
	t.Setenv("PATH", "")
	const host, stanza = "abc.gr7.eu-west-1.eks.amazonaws.com", "AWS_PROFILE=shop aws-iam-authenticator token -i east -r " + role
	const exact = "https://" + host + " " + stanza
	text := strings.Replace(withStanza(stanza), "east.example.com", strings.ToUpper(host), 1)
	want := cloudplugin.EKS{Cluster: "east", Region: "eu-west-1", Profile: "shop", RoleARN: role, VerifyHost: host}
	for _, part := range []string{"abc", "east", "ast", "111122223333", "shop"} {
		rule := strings.Replace(exact, part, "*", 1)
		_, asked, err := parseWith(t, text, "https://other.example.com "+stanza, rule)
		require.NoError(t, err, rule)
		assert.Equal(t, want, asked, rule)
	}

	want.VerifyHost = ""
	_, asked, err := parseWith(t, text, "https://*.amazonaws.com "+stanza, exact)
	require.NoError(t, err)
	assert.Equal(t, want, asked)
}

func TestLeavingOutARulesVariableDoesNotGetTheHubsOwnIdentity(t *testing.T) {
	t.Setenv("PATH", "")
	for stanza, variable := range map[string]string{"argocd-k8s-auth azure": "AZURE_CLIENT_ID=" + guid, getToken: "AWS_PROFILE=team-*"} {
		_, asked, refusal := parseWith(t, withStanza(stanza), "https://east.example.com "+variable+" "+stanza)
		require.ErrorContains(t, refusal, "a variable that the kubeconfig leaves out")
		assert.Nil(t, asked)
		assert.Equal(t, "https://east.example.com "+stanza, ruleIn(t, refusal))
	}

	_, _, err := parseWith(t, withStanza(getToken), "https://east.example.com AWS_PROFILE=* "+getToken)
	require.NoError(t, err, "a lone * leaves the choice to the Secret")
	_, _, err = parseWith(t, withStanza("AWS_PROFILE=b "+getToken), "https://east.example.com AWS_PROFILE=a AWS_PROFILE=b "+getToken)
	require.NoError(t, err, "a rule may offer several values")
}

func TestPulumisKubeconfigWorksAsItIs(t *testing.T) {
	t.Setenv("PATH", "")
	text := withUser(`exec: {apiVersion: client.authentication.k8s.io/v1beta1, command: aws, args: [eks, get-token, --cluster-name, east], ` +
		`env: [{name: KUBERNETES_EXEC_INFO, value: '{"apiVersion": "client.authentication.k8s.io/v1beta1"}'}]}`)
	_, _, refusal := parseWith(t, text)
	_, asked, err := parseWith(t, text, ruleIn(t, refusal))
	require.NoError(t, err)
	assert.Equal(t, cloudplugin.EKS{Cluster: "east"}, asked)
}

func TestATokenThatWorksInEveryClusterGoesToNoHostThatAStrangerCouldHave(t *testing.T) {
	t.Setenv("PATH", "")
	for pattern, host := range map[string]string{
		"*": "east.example.com", "*example.com": "east.example.com", "10.0.*": "10.0.0.1",
		"*.hcp.westeurope.azmk8s.io": "east.hcp.westeurope.azmk8s.io", "*.gke.goog": "gke-1.europe-west1.gke.goog",
		"*.co.uk": "east.example.co.uk", "*example.co.uk": "an-example.co.uk", "*.0.0.2": "34.0.0.2", "*.nip.io": "34.0.0.2.nip.io",
		"*.azure.us": "east.hcp.usgovvirginia.cx.aks.containerservice.azure.us", "*.service.azk8s.cn": "east.hcp.chinaeast2.cx.prod.service.azk8s.cn",
		"*.cloudapp.azure.com": "east.westeurope.cloudapp.azure.com", "*.elb.amazonaws.com": "east.eu-west-1.elb.amazonaws.com", "*.github.io": "east.github.io",
	} {
		text := strings.Replace(withStanza(kubelogin), "east.example.com", host, 1)
		_, _, refusal := parseWith(t, text, "https://"+pattern+" "+kubelogin)
		require.ErrorContains(t, refusal, "strangers' hosts", pattern)
		_, _, err := parseWith(t, text, "https://"+pattern+" "+kubelogin, ruleIn(t, refusal))
		require.NoError(t, err, pattern)
	}
	for pattern, host := range map[string]string{
		"*.example.com": "east.example.com", "aks-*.example.co.uk": "aks-1.example.co.uk", "*-api.corp.internal": "east-api.corp.internal",
	} {
		_, _, err := parseWith(t, strings.Replace(withStanza(kubelogin), "east.example.com", host, 1), "https://"+pattern+" "+kubelogin)
		require.NoError(t, err, pattern)
	}
}

func TestAnotherNameInTheTLSHandshakeNeedsARuleOfItsOwn(t *testing.T) {
	t.Setenv("PATH", "")
	text, rule := strings.Replace(withStanza(kubelogin), "    server:", "    tls-server-name: west.example.com\n    server:", 1), "https://east.example.com "+kubelogin
	_, _, refusal := parseWith(t, text, rule)
	assert.Equal(t, "https://west.example.com "+kubelogin, ruleIn(t, refusal))
	_, _, err := parseWith(t, text, rule, ruleIn(t, refusal))
	require.NoError(t, err)
}

func TestAPluginThatIsInstalledIsRunAsBefore(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("PATH", dir)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "aws"), []byte("#!/bin/sh\n"), 0o700)) //nolint:gosec // It has to be a program.
	for _, stanza := range []string{getToken, getToken + " --debug"} {
		config, asked, err := parseWith(t, strings.Replace(withStanza(stanza), "v1alpha1", "v1beta1", 1), "https://east.example.com "+stanza)
		require.NoError(t, err)
		assert.Equal(t, "aws", config.ExecProvider.Command)
		assert.Nil(t, asked)
	}
}

func TestTheRuleForAnotherProgramShowsNoValue(t *testing.T) {
	_, _, refusal := parseWith(t, withStanza("KEY="+token+" tsh "+token+" --proxy="+token+" -k -p"+token+" --insecure"))
	assert.Equal(t, "https://east.example.com KEY=* tsh * --proxy=* -k -* --insecure", ruleIn(t, refusal))
}

func TestNoRuleIsPrintedThatASecretCouldWiden(t *testing.T) {
	for _, text := range []string{
		strings.Replace(withStanza(getToken), "east.example.com", "*.example.com", 1), withStanza("/a'b/" + getToken), withStanza("$(id)=a tsh"),
	} {
		_, _, refusal := parseWith(t, text)
		require.ErrorContains(t, refusal, "no rule allows")
		assert.NotContains(t, refusal.Error(), "--allow-exec='")
	}
}

func FuzzAPrintedRuleAllowsItsStanzaAndIsSafeToPaste(f *testing.F) {
	for _, stanza := range []string{getToken, "A=b " + kubelogin, "argocd-k8s-auth", "gke-gcloud-auth-plugin --impersonate_service_account=a@b", "tsh -a --b=c d"} {
		f.Add(stanza)
	}
	f.Fuzz(func(t *testing.T, stanza string) {
		_, _, refusal := parseWith(t, withStanza(stanza))
		require.Error(t, refusal)
		match := printedRule.FindStringSubmatch(refusal.Error())
		if match == nil {
			return
		}
		assert.Regexp(t, `^[-\w+=,.@:/\\* ]+$`, match[1])
		if _, _, err := parseWith(t, withStanza(stanza), match[1]); err != nil {
			assert.NotContains(t, err.Error(), "no rule allows")
		}
	})
}
