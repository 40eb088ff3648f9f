package cloudplugin

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
)

// setting is something that a plugin takes, as an option or as a variable.
type setting struct {
	// names are those of its options, which begin with a hyphen, and of its variables.
	names string
	// pattern must match the whole value. None lets through a blank, a quote or a *, so a value can be shown as part of a rule.
	pattern string
	// expected says what pattern matches.
	expected string
	// isSwitch is true for an option that needs no value.
	isSwitch bool
}

const (
	regionPattern = `[a-z]{2,4}(-[a-z]+)+-\d`
	guidPattern   = `[[:xdigit:]]{8}(-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}`
	emailPattern  = `\w[-\w.+]{0,99}@[-a-z0-9.]{1,150}`
)

var (
	eksCluster   = &setting{names: "--cluster-name --cluster-id -i", pattern: `[[:alnum:]][-\w.]{0,199}`, expected: "a cluster's name"}
	awsRegion    = &setting{names: "--region AWS_REGION AWS_DEFAULT_REGION", pattern: regionPattern, expected: "a region, such as eu-west-1"}
	awsRole      = &setting{names: "--role-arn --role -r", pattern: `arn:aws[-a-z]*:iam::\d{12}:role/[-\w+=,.@/]{1,200}`, expected: "a role's ARN"}
	awsProfile   = &setting{names: "--profile AWS_PROFILE", pattern: `\w[-\w+=,.@/]{0,99}`, expected: "a profile's name"}
	awsSession   = &setting{names: "--session-name -s", pattern: `\w[-\w+=,.@]{1,63}`, expected: "a session's name"}
	awsExternal  = &setting{names: "--external-id -e", pattern: `\w[-\w+=,.@:/]{1,199}`, expected: "an external ID"}
	awsOutput    = &setting{names: "--output AWS_DEFAULT_OUTPUT", pattern: `json`, expected: "json"}
	awsRegional  = &setting{names: "AWS_STS_REGIONAL_ENDPOINTS", pattern: `regional`, expected: "regional"}
	awsCache     = &setting{names: "--cache --no-cli-pager", pattern: `true`, expected: "true", isSwitch: true}
	gkeDefault   = &setting{names: "--use_application_default_credentials", pattern: `true`, expected: "true", isSwitch: true}
	gkeEnabled   = &setting{names: "USE_GKE_GCLOUD_AUTH_PLUGIN", pattern: `[Tt]rue`, expected: "True"}
	gkeAccount   = &setting{names: "--impersonate_service_account", pattern: emailPattern, expected: "one service account's address"}
	aksTenant    = &setting{names: "--tenant-id -t AZURE_TENANT_ID", pattern: guidPattern, expected: "a tenant's ID"}
	aksClient    = &setting{names: "--client-id AZURE_CLIENT_ID AAD_SERVICE_PRINCIPAL_CLIENT_ID", pattern: guidPattern, expected: "a client's ID"}
	aksServer    = &setting{names: "--server-id AAD_SERVER_APPLICATION_ID", pattern: `(?i)` + AKSServerID, expected: "AKS's own, " + AKSServerID}
	aksAuthority = &setting{names: "--authority-host AZURE_AUTHORITY_HOST", pattern: `https://[-\w.:]{1,200}/?`, expected: "the hub's own authority"}
	aksTokenFile = &setting{names: "--federated-token-file AZURE_FEDERATED_TOKEN_FILE", pattern: `/[-\w./]{1,200}`, expected: "the hub's own file"}
	// The environment chooses nothing: as in kubelogin, a workload identity signs in at the pod's own authority.
	aksEnvironment = &setting{
		names: "--environment -e AAD_ENVIRONMENT_NAME", pattern: `(?i)Azure(Public|USGovernment|China)?Cloud|AzureUSGovernment`, expected: "the name of an Azure cloud",
	}
	// The methods that sign a person in mean "whoever runs this", which in the hub is its workload identity.
	aksLogin = &setting{
		names: "--login -l AAD_LOGIN_METHOD", pattern: `workloadidentity|azurecli|azd|devicecode|interactive`,
		expected: "workloadidentity, or a method that signs a person in",
	}
)

// program is one form of a plugin's command line.
type program struct {
	command string
	// words are the arguments that are neither options nor their values.
	words    []string
	settings []*setting
	request  func(given values) (Request, error)
}

var programs = []program{
	{"aws", []string{"eks", "get-token"}, []*setting{eksCluster, awsRegion, awsRole, awsProfile, awsOutput, awsRegional, awsCache}, eksRequest},
	{"aws-iam-authenticator", []string{"token"}, []*setting{eksCluster, awsRegion, awsRole, awsProfile, awsSession, awsExternal, awsRegional, awsCache}, eksRequest},
	{"argocd-k8s-auth", []string{"aws"}, []*setting{eksCluster, awsRegion, awsRole, awsProfile, awsRegional}, eksRequest},
	{"gke-gcloud-auth-plugin", nil, []*setting{gkeDefault, gkeEnabled, gkeAccount}, gkeRequest},
	{"argocd-k8s-auth", []string{"gcp"}, nil, gkeRequest},
	{"kubelogin", []string{"get-token"}, aksSettings, aksRequest},
	{"argocd-k8s-auth", []string{"azure"}, aksSettings, aksRequest},
}

var aksSettings = []*setting{aksTenant, aksClient, aksServer, aksAuthority, aksTokenFile, aksEnvironment, aksLogin}

// setting returns nil if the program takes no option or variable of this name.
func (p program) setting(name string) *setting {
	for _, s := range p.settings {
		if slices.Contains(strings.Fields(s.names), name) {
			return s
		}
	}
	return nil
}

func eksRequest(given values) (Request, error) {
	request := EKS{
		Cluster: given[eksCluster].text, Region: given[awsRegion].text, Profile: given[awsProfile].text,
		RoleARN: given[awsRole].text, SessionName: given[awsSession].text, ExternalID: given[awsExternal].text,
	}
	if request.Cluster == "" {
		return nil, errors.New("it names no cluster")
	}
	if request.Profile == "default" {
		request.Profile = "" // Named, that profile would have to exist.
	}
	return request, nil
}

func gkeRequest(given values) (Request, error) {
	return GKE{ServiceAccount: given[gkeAccount].text}, nil
}

// aksPublicClient is the application through which people sign in to AKS. `az aks get-credentials` writes it, and it is nobody's identity.
const aksPublicClient = "80faf920-1908-4b52-b5ef-a8e7bedfc67a"

func aksRequest(given values) (Request, error) {
	// Argo CD's Secrets repeat what the workload identity webhook gives a pod. That is harmless while the hub was given the same.
	for _, own := range []struct {
		setting *setting
		value   string
	}{
		{aksAuthority, cmp.Or(os.Getenv("AZURE_AUTHORITY_HOST"), "https://login.microsoftonline.com")},
		{aksTokenFile, os.Getenv("AZURE_FEDERATED_TOKEN_FILE")},
	} {
		if stated, ok := given[own.setting]; ok && strings.TrimSuffix(stated.text, "/") != strings.TrimSuffix(own.value, "/") {
			return nil, fmt.Errorf("%s is not %s, %q", stated.name, own.setting.expected, own.value)
		}
	}
	request := AKS{TenantID: strings.ToLower(given[aksTenant].text), ClientID: strings.ToLower(given[aksClient].text)}
	if request.ClientID == aksPublicClient {
		request.ClientID = ""
	}
	return request, nil
}
