package github

import (
	"context"

	"github.com/sluice/sluice/vcs/internal/verdict"
)

// GitHub allows a pull request 100 review requests, so one page holds them.
const reviewQuery = `query Review($owner: String!, $name: String!, $number: Int!, $after: String) {
  repository(owner: $owner, name: $name) {
    pullRequest(number: $number) {
      reviewDecision
      reviewRequests(first: 100) { nodes { asCodeOwner } }
      reviewThreads(first: 100, after: $after) { nodes { isResolved } pageInfo { hasNextPage endCursor } }
    }
  }
}`

type reviewReply struct {
	PullRequest struct {
		Decision string `json:"reviewDecision"`
		Requests struct {
			Nodes []struct {
				AsCodeOwner bool `json:"asCodeOwner"`
			} `json:"nodes"`
		} `json:"reviewRequests"`
		Threads struct {
			Nodes []struct {
				IsResolved bool `json:"isResolved"`
			} `json:"nodes"`
			PageInfo struct {
				HasNextPage bool   `json:"hasNextPage"`
				EndCursor   string `json:"endCursor"`
			} `json:"pageInfo"`
		} `json:"reviewThreads"`
	} `json:"pullRequest"`
}

// reviewState is what GitHub tells of a pull request's review only through GraphQL.
type reviewState struct {
	decision        string
	awaitsCodeOwner bool
	hasOpenThreads  bool
}

func (c *repoClient) reviewState(ctx context.Context, number int) (reviewState, error) {
	var state reviewState
	for after := ""; ; {
		reply, err := queryRepository[reviewReply](ctx, c, reviewQuery, variables{Number: number, After: after})
		if err != nil {
			return state, err
		}
		pr := reply.PullRequest
		state.decision = pr.Decision
		for _, request := range pr.Requests.Nodes {
			state.awaitsCodeOwner = state.awaitsCodeOwner || request.AsCodeOwner
		}
		for _, thread := range pr.Threads.Nodes {
			state.hasOpenThreads = state.hasOpenThreads || !thread.IsResolved
		}
		if state.hasOpenThreads || !pr.Threads.PageInfo.HasNextPage {
			return state, nil
		}
		after = pr.Threads.PageInfo.EndCursor
	}
}

func (c *repoClient) reviewObstacle(ctx context.Context, number int, rules branchRules) (string, error) {
	state, err := c.reviewState(ctx, number)
	switch {
	case err != nil:
		return "", err
	case state.decision == "CHANGES_REQUESTED":
		return verdict.ChangesRequested, nil
	case state.decision == "REVIEW_REQUIRED":
		return verdict.NeedsApproval, nil
	case rules.resolvedThreads && state.hasOpenThreads:
		return verdict.OpenThreads, nil
	// Under rulesets the decision can be null although reviews are required.
	case state.decision == "" && rules.codeOwners && state.awaitsCodeOwner:
		return "it lacks a code owner's approval", nil
	case rules.approvals > 0:
		return c.approvalObstacle(ctx, number, rules.approvals)
	}
	return "", nil
}

// approvalObstacle counts verdicts as GitHub does: only those of writers.
func (c *repoClient) approvalObstacle(ctx context.Context, number, needed int) (string, error) {
	reviews, err := c.reviews(ctx, number)
	if err != nil {
		return "", err
	}
	for _, review := range reviews {
		counts, err := c.canWrite(ctx, review.User)
		switch {
		case err != nil:
			return "", err
		case counts && !review.Approved:
			return verdict.ChangesRequested, nil
		case counts:
			needed--
		}
	}
	if needed > 0 {
		return verdict.NeedsApproval, nil
	}
	return "", nil
}
