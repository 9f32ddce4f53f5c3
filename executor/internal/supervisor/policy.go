package supervisor

import (
	"context"
	"time"

	"github.com/sluice/sluice/executor/internal/policy"
)

const conftestTimeout = 5 * time.Minute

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
