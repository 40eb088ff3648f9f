package e2e

import (
	"encoding/base64"
	"fmt"
	"regexp"
	"runtime"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/warren-operator/warren/e2e/testcloud"
	warrenv1alpha1 "github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
)

// Azure's workload identity is the one that has no chain of places to look in, so it may run outside a network namespace.
// The spokes are real API servers, and Entra's stand-in hands out tokens that they accept.
func TestTheHubSignsInWithItsCloudIdentityAndASlowCloudHoldsUpNoOtherCluster(t *testing.T) {
	t.Parallel()
	if runtime.GOOS != "linux" {
		t.Skip("only on Linux does SSL_CERT_FILE make the hub trust the stand-in")
	}
	const argoClient = "2c2c2c2c-0000-4000-8000-00000000000c"
	s, entra := openStory(t, hubServer), testcloud.NewEntra(t)
	tools := newPlace(t, hubServer, "tools")
	s.Env = append(entra.WorkloadIdentity(), "PATH="+t.TempDir())
	s.Flags = append(s.Flags, "--argocd-namespace="+tools.namespace)
	s.startReplicas("a")

	east, argo := s.newSpoke("east", eastServer), s.newSpoke("argo", westServer)
	east.register(changed(func(k kubeconfigParts) {
		*k.user = clientcmdapi.AuthInfo{Exec: &clientcmdapi.ExecConfig{
			APIVersion: "client.authentication.k8s.io/v1beta1", Command: "kubelogin",
			Args: []string{"get-token", "--login", "azurecli", "--server-id", testcloud.AKSServer},
		}}
	})(east))
	argoSecret := argo.argoCDSecret()
	argoSecret.StringData["config"] = fmt.Sprintf(
		`{"tlsClientConfig": {"caData": %q}, "execProviderConfig": {"command": "argocd-k8s-auth", "args": ["azure"], "env": {"AZURE_CLIENT_ID": %q}}}`,
		base64.StdEncoding.EncodeToString(argo.account.CA), argoClient)
	tools.create(argoSecret)

	for _, sp := range []*spoke{east, argo} {
		flag := regexp.MustCompile(`(--allow-exec=)'(.*)'$`).FindStringSubmatch(sp.awaitDisconnected(warrenv1alpha1.ReasonInvalidKubeconfig))
		require.NotNil(t, flag)
		s.Flags = append(s.Flags, flag[1]+flag[2])
	}
	s.terminate("a")
	answer := make(chan struct{})
	release := sync.OnceFunc(func() { close(answer) })
	t.Cleanup(release)
	entra.Federate(argoClient, func() string {
		<-answer
		return argo.account.Token
	})
	s.startReplicas("b")

	assert.Contains(t, east.awaitDisconnected(warrenv1alpha1.ReasonUnauthorized), "AADSTS700016")
	entra.Federate(testcloud.HubClient, func() string { return east.account.Token })
	east.awaitConnected()
	east.expectServed()
	assert.Contains(t, argo.awaitDisconnected(warrenv1alpha1.ReasonUnreachable), "Microsoft Entra does not answer")

	release()
	argo.awaitConnected()
	argo.expectServed()
	issued := entra.Issued.Load()
	east.expectServed()
	assert.Equal(t, issued, entra.Issued.Load(), "the tokens are cached")
}
