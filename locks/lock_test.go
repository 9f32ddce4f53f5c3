package locks

import (
	"slices"
	"testing"
	"time"

	"github.com/sluice/sluice/vcs"
)

func pull(number int) vcs.PullID { return vcs.PullID{Number: number} }

func merged(number int, second int64) Claim {
	return Claim{Pull: pull(number), MergedAt: time.Unix(second, 0)}
}

func wantOrder(t *testing.T, lock Lock, want ...int) {
	t.Helper()
	var got []int
	for _, claim := range lock.Claims {
		got = append(got, claim.Pull.Number)
	}
	if !slices.Equal(got, want) {
		t.Errorf("order is %v, want %v", got, want)
	}
}

func TestQueue(t *testing.T) {
	var lock Lock
	for _, number := range []int{1, 2, 3, 2, 4} {
		lock.Request(Claim{Pull: pull(number)})
	}
	wantOrder(t, lock, 1, 2, 3, 4)
	lock.Request(merged(4, 10))
	lock.Request(merged(5, 20))
	wantOrder(t, lock, 1, 4, 5, 2, 3)
	lock.Release(pull(2), time.Time{})
	lock.Release(pull(1), time.Time{})
	wantOrder(t, lock, 4, 5, 3)
}

func TestAnApplyPinsItsHolder(t *testing.T) {
	var lock Lock
	lock.Request(Claim{Pull: pull(1)})
	lock.Request(Claim{Pull: pull(2)})
	if lock.BeginApply(pull(2), "b") || !lock.BeginApply(pull(1), "a") || lock.BeginApply(pull(1), "c") {
		t.Fatalf("only the holder's first apply may begin: %+v", lock)
	}
	lock.Release(pull(1), time.Time{})
	wantOrder(t, lock, 1, 2)
	lock.EndApply(time.Unix(1, 0))
	lock.Release(pull(1), time.Time{})
	wantOrder(t, lock, 2)
	if lock.Applied {
		t.Error("the new holder counts as having applied")
	}
}

func TestSupersedes(t *testing.T) {
	otherBranch := merged(3, 30)
	otherBranch.Branch = "release"
	for _, c := range []struct {
		later Claim
		want  bool
	}{
		{merged(1, 30), true}, {merged(3, 20), true},
		{merged(3, 10), false}, {merged(2, 20), false}, {Claim{Pull: pull(3)}, false}, {otherBranch, false},
	} {
		if got := c.later.Supersedes(merged(2, 20)); got != c.want {
			t.Errorf("%+v: got %v", c.later, got)
		}
	}
}
