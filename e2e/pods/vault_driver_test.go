//go:build e2e

package pods

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	registration "k8s.io/kubelet/pkg/apis/pluginregistration/v1"
	providerapi "sigs.k8s.io/secrets-store-csi-driver/provider/v1alpha1"
	"sigs.k8s.io/yaml"

	"github.com/warren-operator/warren/e2e/internal/rig"
)

const (
	driverName = "secrets-store.csi.k8s.io"
	// driverSockets is on the node's own /run, and short enough for a socket's path.
	driverSockets = "/run/secrets-store"
	driverSocket  = driverSockets + "/csi.sock"
	pluginSocket  = "/var/lib/kubelet/plugins_registry/secrets-store.sock"
)

// driver is the real Secrets Store CSI driver, as a process of the node, under the roles that its own manifests give it.
type driver struct {
	// t is the whole test, which the process may outlive a step of.
	t                        *testing.T
	program, kubeconfig, log string
	stop                     func()
}

func newDriver(t *testing.T, program string, cluster *rig.Cluster, admin *rest.Config) *driver {
	t.Helper()
	require.NoError(t, cluster.ApplyDriverManifests(t.Context(), "rbac-secretproviderclass.yaml"))
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: "secrets-store-csi-driver"}}
	token := &authenticationv1.TokenRequest{}
	require.NoError(t, cluster.SubResource("token").Create(t.Context(), account, token))

	dir := t.TempDir()
	d := &driver{t: t, program: program, kubeconfig: filepath.Join(dir, "kubeconfig"), log: filepath.Join(dir, "log"), stop: func() {}}
	kubeconfig := rig.Account{Cluster: "node", Server: admin.Host, CA: admin.CAData, Token: token.Status.Token}.Kubeconfig()
	require.NoError(t, os.WriteFile(d.kubeconfig, kubeconfig, 0o600))
	require.NoError(t, os.MkdirAll(driverSockets, 0o700))
	t.Cleanup(func() { d.stop() })
	return d
}

// restart replaces the running driver, if there is one.
func (d *driver) restart(t *testing.T, flags ...string) {
	t.Helper()
	d.stop()
	log, err := os.Create(d.log)
	require.NoError(t, err)
	defer log.Close()
	ctx, cancel := context.WithCancel(context.WithoutCancel(d.t.Context()))
	cmd := exec.CommandContext(ctx, d.program, append(flags, "--nodeid=node", "--metrics-addr=0",
		"--endpoint=unix://"+driverSocket, "--provider-volume="+driverSockets, "--additional-provider-volume-paths="+driverSockets)...)
	cmd.Stdout, cmd.Stderr, cmd.Env = log, log, append(os.Environ(), "KUBECONFIG="+d.kubeconfig)
	require.NoError(t, cmd.Start())
	d.stop = sync.OnceFunc(func() {
		cancel()
		_ = cmd.Wait() // It was killed.
	})
	// The kubelet does not try again with a driver that it could not reach when it registered.
	eventually(t, func(c *assert.CollectT) {
		conn, err := new(net.Dialer).DialContext(ctx, "unix", driverSocket)
		require.NoError(c, err)
		assert.NoError(c, conn.Close())
	})
}

// register does the work of the node-driver-registrar, whose image cannot be pulled.
func (d *driver) register() {
	serveGRPC(d.t, pluginSocket, func(server *grpc.Server) { registration.RegisterRegistrationServer(server, registrar{}) })
}

type registrar struct {
	registration.UnimplementedRegistrationServer
}

func (registrar) GetInfo(context.Context, *registration.InfoRequest) (*registration.PluginInfo, error) {
	return &registration.PluginInfo{Type: registration.CSIPlugin, Name: driverName, Endpoint: driverSocket, SupportedVersions: []string{"1.0.0"}}, nil
}

func (registrar) NotifyRegistrationStatus(context.Context, *registration.RegistrationStatus) (*registration.RegistrationStatusResponse, error) {
	return &registration.RegistrationStatusResponse{}, nil
}

func serveGRPC(t *testing.T, socket string, register func(*grpc.Server)) {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "unix", socket)
	require.NoError(t, err)
	server := grpc.NewServer()
	register(server)
	go func() { _ = server.Serve(listener) }() // It ends with Stop.
	t.Cleanup(server.Stop)
}

const (
	vaultName     = "shop-vault"
	vaultTenant   = "11111111-1111-1111-1111-111111111111"
	vaultClientID = "22222222-2222-2222-2222-222222222222"
	vaultAccount  = "certificates"
)

// keyVault is a provider that reads the Azure provider's parameters. It has one
// vault with one certificate, which only one ServiceAccount's identity may read.
type keyVault struct {
	providerapi.UnimplementedCSIDriverProviderServer

	mu       sync.Mutex
	versions []rig.KeyPair
}

func newKeyVault(t *testing.T) *keyVault {
	t.Helper()
	vault := &keyVault{}
	serveGRPC(t, driverSockets+"/azure.sock", func(server *grpc.Server) { providerapi.RegisterCSIDriverProviderServer(server, vault) })
	return vault
}

// issue adds a version of the certificate.
func (v *keyVault) issue(t *testing.T, expiry time.Time) rig.KeyPair {
	t.Helper()
	pair, err := rig.NewKeyPair(expiry)
	require.NoError(t, err)
	v.mu.Lock()
	defer v.mu.Unlock()
	v.versions = append(v.versions, pair)
	return pair
}

func (v *keyVault) Mount(_ context.Context, request *providerapi.MountRequest) (*providerapi.MountResponse, error) {
	var attributes map[string]string
	if err := json.Unmarshal([]byte(request.GetAttributes()), &attributes); err != nil {
		return nil, err
	}
	for key, want := range map[string]string{
		"keyvaultName": vaultName, "tenantId": vaultTenant, "cloudName": "AzurePublicCloud",
		"clientID": vaultClientID, "csi.storage.k8s.io/serviceAccount.name": vaultAccount,
	} {
		if attributes[key] != want {
			return nil, fmt.Errorf("%s is %q, not %q", key, attributes[key], want)
		}
	}
	var objects struct{ Array []string }
	if err := yaml.Unmarshal([]byte(attributes["objects"]), &objects); err != nil || len(objects.Array) != 1 {
		return nil, fmt.Errorf("objects is not an array of one: %q", attributes["objects"])
	}
	var object struct{ ObjectName, ObjectType string }
	if err := yaml.Unmarshal([]byte(objects.Array[0]), &object); err != nil {
		return nil, err
	}
	if object.ObjectName != "shop" || object.ObjectType != "secret" {
		return nil, fmt.Errorf("the caller is not authorized to get %s %s", object.ObjectType, object.ObjectName)
	}

	v.mu.Lock()
	defer v.mu.Unlock()
	latest := v.versions[len(v.versions)-1]
	return &providerapi.MountResponse{
		ObjectVersion: []*providerapi.ObjectVersion{{Id: "secret/" + object.ObjectName, Version: strconv.Itoa(len(v.versions))}},
		Files:         []*providerapi.File{{Path: object.ObjectName, Mode: 0o644, Contents: fmt.Append(nil, string(latest.Key), string(latest.Certificate))}},
	}, nil
}
