// Package contract holds every adapter to the doc comments of vcs.Forge.
package contract

import (
	"testing"

	"github.com/sluice/sluice/internal/testing/forgetest"
	"github.com/sluice/sluice/vcs"
)

// Subject is an adapter, and the forge that it is tried on.
type Subject struct {
	Start   func(t *testing.T) (forgetest.World, error)
	Connect func(forgetest.Account) (vcs.Forge, error)
	// Name and PullSign are the traits to expect.
	Name, PullSign string
	// PageSize is the most that the forge lists at once.
	PageSize int
	// Sign returns a delivery the signature for its body.
	Sign func(d Delivery, webhookSecret string)
}

// Run tries the whole contract.
func Run(t *testing.T, subject Subject) {
	world := subject.World(t)
	for name, test := range map[string]func(*Scene){
		"traits and identity":   testIdentity,
		"repository":            testRepository,
		"missing objects":       testMissing,
		"rights":                testRights,
		"wrong credentials":     testWrongCredentials,
		"cancelled call":        testCancelled,
		"life of a pull":        testPullLife,
		"fork":                  testFork,
		"merge styles":          testMergeStyles,
		"reviews":               testReviews,
		"many reviews":          testManyReviews,
		"comments":              testComments,
		"many comments":         testManyComments,
		"issues":                testIssues,
		"statuses":              testStatuses,
		"mergeable":             testMergeable,
		"conflict":              testConflict,
		"protection":            func(s *Scene) { OwnStatusNeverBlocks(s, forgetest.Protection{}) },
		"many checks":           testManyChecks,
		"merge":                 testMerge,
		"merge method":          func(s *Scene) { MergesByAllowedMethod(s, forgetest.Protection{}) },
		"webhooks":              testWebhooks,
		"webhooks that are bad": testBadWebhooks,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(subject.NewScene(t, world))
		})
	}
	_, isDouble := world.(forgetest.Faults)
	t.Run("inspection", func(t *testing.T) {
		t.Parallel()
		own := world
		if isDouble {
			own = subject.World(t)
		}
		testInspection(subject.NewScene(t, own))
	})
	if !isDouble {
		return
	}
	// A fault strikes a whole World.
	for name, test := range map[string]func(*Scene, forgetest.Faults){
		"outage":     testOutage,
		"rate limit": testRateLimit,
		"lost reply": testLostReply,
		"lost issue": testLostIssue,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			own := subject.World(t)
			test(subject.NewScene(t, own), own.(forgetest.Faults))
		})
	}
}

// World starts the forge for the length of a test.
func (s Subject) World(t *testing.T) forgetest.World {
	t.Helper()
	world, err := s.Start(t)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := world.Close(); err != nil {
			t.Error(err)
		}
	})
	return world
}
