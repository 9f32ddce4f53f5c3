package github

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/sluice/sluice/vcs"
)

type variables struct {
	Owner  string `json:"owner"`
	Name   string `json:"name"`
	Ref    string `json:"ref,omitempty"`
	Number int    `json:"number,omitempty"`
	After  string `json:"after,omitempty"`
}

// queryRepository runs a GraphQL query, for which go-github has no support, and
// gives its "repository" field.
func queryRepository[T any](ctx context.Context, c *repoClient, query string, vars variables) (T, error) {
	var reply struct {
		Data struct {
			Repository T `json:"repository"`
		} `json:"data"`
		Errors []struct {
			Type    string `json:"type"`
			Message string `json:"message"`
		} `json:"errors"`
	}
	vars.Owner, vars.Name = c.owner, c.name
	request, err := c.NewRequest(http.MethodPost, c.graphQLURL, struct {
		Query     string    `json:"query"`
		Variables variables `json:"variables"`
	}{query, vars})
	if err == nil {
		_, err = c.Do(ctx, request, &reply)
	}
	// GraphQL reports its failures, rate limits too, with status 200.
	if err == nil && len(reply.Errors) > 0 {
		err = fmt.Errorf("GitHub's GraphQL API answered: %s", reply.Errors[0].Message)
		if kind := reply.Errors[0].Type; kind == "RATE_LIMITED" || kind == "RATE_LIMIT" {
			err = &vcs.UnavailableError{RetryAt: time.Now().Add(time.Minute), Err: err}
		}
	}
	return reply.Data.Repository, err
}
