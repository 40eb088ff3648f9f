package programs

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// CSIDriverModule has the Secrets Store CSI driver and its manifests.
const CSIDriverModule = "sigs.k8s.io/secrets-store-csi-driver"

// BuildCSIDriver builds the driver that hack/csi-driver pins, and returns its
// path. It goes in the user's cache folder, where Go leaves a current one alone.
func BuildCSIDriver(ctx context.Context, progress io.Writer) (string, error) {
	root, err := moduleRoot(ctx)
	if err != nil {
		return "", err
	}
	userCache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	const name = "secrets-store-csi-driver"
	binary := filepath.Join(userCache, "warren", "csi-driver", name)
	return binary, reportWhile(progress, "Building "+name, func() error {
		return goBuild(ctx, filepath.Join(root, "hack", "csi-driver"), CSIDriverModule+"/cmd/"+name, binary, "")
	})
}

// ReadFromModule returns a file, such as a CRD, of a module that the checkout requires.
func ReadFromModule(ctx context.Context, module, file string) ([]byte, error) {
	dir, err := exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}", module).Output()
	if err != nil {
		return nil, fmt.Errorf("finding %s: %w", module, err)
	}
	return os.ReadFile(filepath.Join(strings.TrimSpace(string(dir)), file))
}
