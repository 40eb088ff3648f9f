package e2e

import (
	"bytes"
	"encoding/base64"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/yaml"

	"github.com/warren-operator/warren/e2e/internal/rig"
	warrenv1alpha1 "github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
)

// kubeconfigParts are the parts of a kubeconfig with one context.
type kubeconfigParts struct {
	file    *clientcmdapi.Config
	cluster *clientcmdapi.Cluster
	user    *clientcmdapi.AuthInfo
}

// kubeconfigWriter writes a spoke's kubeconfig in some way.
type kubeconfigWriter func(*spoke) []byte

func changed(change func(kubeconfigParts)) kubeconfigWriter {
	return func(sp *spoke) []byte {
		file, err := clientcmd.Load(sp.account.Kubeconfig())
		require.NoError(sp.t, err)
		context := file.Contexts[file.CurrentContext]
		change(kubeconfigParts{file: file, cluster: file.Clusters[context.Cluster], user: file.AuthInfos[context.AuthInfo]})
		text, err := clientcmd.Write(*file)
		require.NoError(sp.t, err)
		return text
	}
}

func prefixed(prefix string) kubeconfigWriter {
	return func(sp *spoke) []byte { return append([]byte(prefix), sp.account.Kubeconfig()...) }
}

func TestKubeconfigsConnectAsPeopleSaveThem(t *testing.T) {
	t.Parallel()
	s := newStory(t, "a")
	for name, write := range map[string]kubeconfigWriter{
		"crlf": func(sp *spoke) []byte {
			return bytes.ReplaceAll(sp.account.Kubeconfig(), []byte("\n"), []byte("\r\n"))
		},
		"json": func(sp *spoke) []byte {
			text, err := yaml.YAMLToJSON(sp.account.Kubeconfig())
			require.NoError(t, err)
			return text
		},
		"server-under-a-path": func(sp *spoke) []byte {
			return sp.account.At(sp.newProxy("/k8s/clusters/c-42").URL).Kubeconfig()
		},
		"byte-order-mark":     prefixed("\uFEFF"),
		"comments-and-dashes": prefixed("# Exported for the hub.\n---\n# Do not share.\n"),
		"trailing-slash":      changed(func(k kubeconfigParts) { k.cluster.Server += "/" }),
		"no-current-context":  changed(func(k kubeconfigParts) { k.file.CurrentContext = "" }),
	} {
		sp := s.newSpoke(name, eastServer)
		sp.register(write(sp))
	}

	for _, sp := range s.spokes {
		t.Log("Checking", sp.name)
		sp.awaitConnected()
		sp.expectServed()
	}
}

func TestUnusableKubeconfigsAreRefusedWithCauseAndRemedy(t *testing.T) {
	t.Parallel()
	s := newStory(t, "a")
	pluginRan := filepath.Join(t.TempDir(), "plugin-ran")
	// Opening a pipe that nobody writes to never returns, so a hub that reports has not read it.
	pipe := filepath.Join(t.TempDir(), "pipe")
	require.NoError(t, syscall.Mkfifo(pipe, 0o600))

	for name, tc := range map[string]struct {
		write         kubeconfigWriter
		cause, remedy string
	}{
		"plugin": {
			changed(func(k kubeconfigParts) {
				*k.user = clientcmdapi.AuthInfo{Exec: &clientcmdapi.ExecConfig{
					APIVersion:      "client.authentication.k8s.io/v1",
					Command:         "touch",
					Args:            []string{pluginRan},
					InteractiveMode: clientcmdapi.NeverExecInteractiveMode,
				}}
			}),
			"exec", "ServiceAccount token",
		},
		"token-file": {
			changed(func(k kubeconfigParts) { *k.user = clientcmdapi.AuthInfo{TokenFile: pipe} }),
			"tokenFile", "put the token itself",
		},
		"ca-file": {
			changed(func(k kubeconfigParts) {
				k.cluster.CertificateAuthority, k.cluster.CertificateAuthorityData = pipe, nil
			}),
			"certificate-authority", "--flatten",
		},
		"certificate-files": {
			changed(func(k kubeconfigParts) { *k.user = clientcmdapi.AuthInfo{ClientCertificate: pipe, ClientKey: pipe} }),
			"client-certificate", "--flatten",
		},
		"unverified-server": {
			changed(func(k kubeconfigParts) {
				k.cluster.InsecureSkipTLSVerify, k.cluster.CertificateAuthorityData = true, nil
			}),
			"insecure-skip-tls-verify", "certificate-authority-data",
		},
		"none-chosen": {
			changed(func(k kubeconfigParts) {
				k.file.Contexts["other"], k.file.CurrentContext = k.file.Contexts[k.file.CurrentContext], ""
			}),
			"several contexts", "set current-context",
		},
		"still-encoded": {
			func(sp *spoke) []byte { return base64.StdEncoding.AppendEncode(nil, sp.account.Kubeconfig()) },
			"base64", "decode",
		},
		"blank": {
			func(*spoke) []byte { return []byte{} },
			"empty", "kubectl config view",
		},
	} {
		sp := s.newSpoke(name, eastServer)
		sp.register(tc.write(sp))
		message := sp.awaitDisconnected(warrenv1alpha1.ReasonInvalidKubeconfig)
		assert.Contains(t, message, tc.cause, name)
		assert.Contains(t, message, tc.remedy, name)
	}
	assert.NoFileExists(t, pluginRan)
}

func TestAKubeconfigUnderTheWrongKeyIsRefusedUntilItIsMoved(t *testing.T) {
	t.Parallel()
	s := newStory(t, "a")
	east := s.newSpoke("east", eastServer)
	east.declare()
	registration := rig.KubeconfigSecret("east", nil)
	registration.Data = map[string][]byte{"value": east.account.Kubeconfig()}

	s.hub.create(registration)

	assert.Regexp(t, `key "?kubeconfig`, east.awaitDisconnected(warrenv1alpha1.ReasonInvalidKubeconfig))
	east.switchTo(east.account)
	east.awaitConnected()
}
