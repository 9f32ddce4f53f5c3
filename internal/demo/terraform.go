package demo

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/hashicorp/go-version"
	"github.com/hashicorp/hc-install/product"
	"github.com/hashicorp/hc-install/releases"
	"github.com/hashicorp/terraform-exec/tfexec"
)

var (
	// terraform_data, which needs no provider, came with 1.4.
	oldestTerraform  = version.Must(version.NewVersion("1.4.0"))
	fetchedTerraform = version.Must(version.NewVersion("1.15.5"))
)

// FindTerraform gives the directory of a Terraform that can run the demo: the
// one on PATH, or else one that it downloads into scratch.
func FindTerraform(ctx context.Context, scratch string, out io.Writer) (string, error) {
	if path, err := exec.LookPath("terraform"); err == nil && recentEnough(ctx, path, scratch) == nil {
		return filepath.Dir(path), nil
	}
	_, _ = fmt.Fprintf(out, "Downloading Terraform %s, as there is none from %s on PATH.\n", fetchedTerraform, oldestTerraform)
	dir, err := download(ctx, releases.ExactVersion{}, scratch)
	if err != nil {
		return "", fmt.Errorf("downloading Terraform: %w\nInstall it yourself, and put it on PATH", err)
	}
	return dir, nil
}

func download(ctx context.Context, source releases.ExactVersion, scratch string) (string, error) {
	// hc-install hides some failures, so it gets an empty directory and its work is tried.
	dir, err := os.MkdirTemp(scratch, "terraform-")
	if err != nil {
		return "", err
	}
	source.Product, source.Version, source.InstallDir, source.Timeout = product.Terraform, fetchedTerraform, dir, 10*time.Minute
	path, err := source.Install(ctx)
	if err != nil {
		return "", err
	}
	return dir, recentEnough(ctx, path, scratch)
}

func recentEnough(ctx context.Context, path, scratch string) error {
	terraform, err := tfexec.NewTerraform(scratch, path)
	if err != nil {
		return err
	}
	if err := terraform.SetEnv(map[string]string{"CHECKPOINT_DISABLE": "1", "PATH": os.Getenv("PATH"), "HOME": os.Getenv("HOME")}); err != nil {
		return err
	}
	found, _, err := terraform.Version(ctx, true)
	if err == nil && found.LessThan(oldestTerraform) {
		return fmt.Errorf("%s is version %s", path, found)
	}
	return err
}
