package supervisor

import (
	"slices"
	"strings"

	tfjson "github.com/hashicorp/terraform-json"

	"github.com/sluice/sluice/executor/internal/failure"
	"github.com/sluice/sluice/internal/stack"
)

// checkStateEngine keeps Terraform from applying to a state that OpenTofu wrote,
// as Terragrunt prefers OpenTofu and a unit's files need not show that.
func (r *run) checkStateEngine(installed []stack.Code, plan *tfjson.Plan) error {
	if r.Spec.Stack.Engine != stack.Terraform || plan == nil || plan.Config == nil {
		return nil
	}
	var named []string
	for _, config := range plan.Config.ProviderConfigs {
		named = append(named, config.FullName)
	}
	for _, piece := range installed {
		// Terraform installs a provider from that registry only if the code or the state names it.
		provider := strings.TrimPrefix(piece.Name, "provider ")
		if strings.HasPrefix(provider, "registry.opentofu.org/") && !slices.Contains(named, provider) {
			return failure.New("OpenTofu wrote this stack's state, which has the provider %s; set engine: tofu in sluice.yaml, "+
				"or move the state to Terraform with `terraform state replace-provider`", provider)
		}
	}
	return nil
}
