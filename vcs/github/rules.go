package github

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"

	gh "github.com/google/go-github/v62/github"

	"github.com/sluice/sluice/vcs"
	"github.com/sluice/sluice/vcs/internal/transport"
)

// branchRules are a branch's protection and its active rulesets, taken together.
type branchRules struct {
	checks []string
	// unnamedChecks is set by rules that require a check without giving its name.
	unnamedChecks    bool
	approvals        int
	codeOwners       bool
	resolvedThreads  bool
	forbiddenMethods map[string]bool
}

// refUpdateRule is the view of branch protection that needs no admin rights.
const protectionQuery = `query Protection($owner: String!, $name: String!, $ref: String!) {
  repository(owner: $owner, name: $name) {
    ref(qualifiedName: $ref) {
      refUpdateRule { requiredStatusCheckContexts requiresConversationResolution requiresLinearHistory }
    }
  }
}`

type protectionReply struct {
	Ref struct {
		Rule struct {
			Checks          []string `json:"requiredStatusCheckContexts"`
			ResolvedThreads bool     `json:"requiresConversationResolution"`
			LinearHistory   bool     `json:"requiresLinearHistory"`
		} `json:"refUpdateRule"`
	} `json:"ref"`
}

// rulesetRule stands in for go-github's type, which fails on rule types that it does not know.
type rulesetRule struct {
	Type       string `json:"type"`
	Parameters struct {
		Checks []struct {
			Context string `json:"context"`
		} `json:"required_status_checks"`
		Approvals       int      `json:"required_approving_review_count"`
		CodeOwners      bool     `json:"require_code_owner_review"`
		ResolvedThreads bool     `json:"required_review_thread_resolution"`
		Methods         []string `json:"allowed_merge_methods"`
	} `json:"parameters"`
}

func (c *repoClient) branchRules(ctx context.Context, branch string) (branchRules, error) {
	protection, err := queryRepository[protectionReply](ctx, c, protectionQuery, variables{Ref: "refs/heads/" + branch})
	if err != nil {
		return branchRules{}, err
	}
	checks, err := c.protectedChecks(ctx, branch)
	if err != nil {
		return branchRules{}, err
	}
	rules := branchRules{
		checks:           slices.Concat(protection.Ref.Rule.Checks, checks),
		resolvedThreads:  protection.Ref.Rule.ResolvedThreads,
		forbiddenMethods: map[string]bool{"merge": protection.Ref.Rule.LinearHistory},
	}
	active, err := c.rulesetRules(ctx, branch)
	for _, rule := range active {
		rules.add(rule)
	}
	return rules, err
}

// protectedChecks covers an admin's token, for which refUpdateRule is null.
func (c *repoClient) protectedChecks(ctx context.Context, branch string) ([]string, error) {
	request, err := c.NewRequest(http.MethodGet, fmt.Sprintf("repos/%s/%s/branches/%s", c.owner, c.name, url.PathEscape(branch)), nil)
	if err != nil {
		return nil, err
	}
	var reply struct {
		Protection struct {
			Required struct {
				Contexts []string `json:"contexts"`
			} `json:"required_status_checks"`
		} `json:"protection"`
	}
	_, err = c.Do(ctx, request, &reply)
	return reply.Protection.Required.Contexts, err
}

func (r *branchRules) add(rule rulesetRule) {
	parameters := rule.Parameters
	switch rule.Type {
	case "required_status_checks":
		for _, check := range parameters.Checks {
			r.checks = append(r.checks, check.Context)
		}
	case "workflows", "code_scanning":
		r.unnamedChecks = true
	case "required_linear_history":
		r.forbiddenMethods["merge"] = true
	case "pull_request":
		r.approvals = max(r.approvals, parameters.Approvals)
		r.codeOwners = r.codeOwners || parameters.CodeOwners
		r.resolvedThreads = r.resolvedThreads || parameters.ResolvedThreads
		for _, method := range []string{"merge", "squash", "rebase"} {
			if len(parameters.Methods) > 0 && !slices.Contains(parameters.Methods, method) {
				r.forbiddenMethods[method] = true
			}
		}
	}
}

func (c *repoClient) rulesetRules(ctx context.Context, branch string) ([]rulesetRule, error) {
	rules, err := allPages(func(page gh.ListOptions) ([]rulesetRule, *gh.Response, error) {
		path := fmt.Sprintf("repos/%s/%s/rules/branches/%s?per_page=%d&page=%d", c.owner, c.name, url.PathEscape(branch), page.PerPage, page.Page)
		request, err := c.NewRequest(http.MethodGet, path, nil)
		if err != nil {
			return nil, nil, err
		}
		var rules []rulesetRule
		response, err := c.Do(ctx, request, &rules)
		return rules, response, err
	})
	// An old Enterprise Server answers 404, and a plan without rulesets 403.
	if _, unpaid := transport.Refused(err, http.StatusForbidden); unpaid || errors.Is(err, vcs.ErrNotFound) {
		return nil, nil
	}
	return rules, err
}
