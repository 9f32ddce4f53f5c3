package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
)

// runPlain runs "terraform init && terraform plan" in each stack, one for each core.
func (b *bench) runPlain(ctx context.Context, w workload, _ ...string) (figures, error) {
	root, err := os.MkdirTemp(b.scratch, "plain-")
	if err != nil {
		return figures{}, err
	}
	defer os.RemoveAll(root)
	if err := writeFiles(root, w.files(b.api)); err != nil {
		return figures{}, err
	}
	peak := watchMemory(func(p process) bool { return p.parent == os.Getpid() && p.name == "terraform" })
	begun := time.Now()
	loop, ctx := errgroup.WithContext(ctx)
	loop.SetLimit(runtime.NumCPU())
	for n := range w.stacks {
		loop.Go(func() error {
			dir := filepath.Join(root, stackDir(n))
			if _, err := b.api.terraform(ctx, b, dir, "init"); err != nil {
				return err
			}
			out, err := b.api.terraform(ctx, b, dir, "plan")
			if err == nil && !strings.Contains(out, "Plan: 20 to add") {
				return fmt.Errorf("an unexpected plan:\n%s", out)
			}
			return err
		})
	}
	err = loop.Wait()
	return figures{first: time.Since(begun), peak: peak()}, err
}
