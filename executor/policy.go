package executor

import (
	"context"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/sluice/sluice/executor/internal/policy"
)

const conftestTimeout = 5 * time.Minute

// findConftest looks on the server's PATH, since a run's own is open to its steps. It gives "" for none.
func (c Config) findConftest() string {
	if strings.Contains(c.Conftest, "/") {
		path, _ := filepath.Abs(c.Conftest) // No path is reported as no program.
		return path
	}
	name := "conftest"
	if c.Conftest != "" {
		name = c.Conftest
	}
	for _, dir := range filepath.SplitList(c.getenv("PATH")) {
		if path, err := exec.LookPath(filepath.Join(dir, name)); err == nil && filepath.IsAbs(dir) {
			return path
		}
	}
	return ""
}

// checkPolicies gives a plan that has changes its findings.
func (r *run) checkPolicies(ctx context.Context, made *madePlan) error {
	if !made.result.Changes || len(r.Spec.Protect)+len(r.Spec.Policies) == 0 {
		return nil
	}
	r.clock.enter("policies")
	judge := policy.Judge{
		Protect: r.Spec.Protect, Sets: r.Spec.Policies, Checkout: r.dir.Checkout(), Masker: r.log.Masker(),
		Conftest: policy.Conftest{Path: r.Conftest, Scratch: r.dir.Work(), Timeout: conftestTimeout},
	}
	plan := policy.Plan{Digest: made.result.Digest}
	if !made.result.Opaque {
		plan.Text, plan.Parsed = made.planned.Text, made.planned.JSON
	}
	findings := judge.Findings(ctx, plan)
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	for _, finding := range findings {
		r.log.Printf("policy %s: %s: %s", finding.Set, finding.Severity, finding.Message)
	}
	if len(findings) == 0 {
		r.log.Printf("the plan passes its policies")
	}
	made.result.Findings = findings
	return nil
}
