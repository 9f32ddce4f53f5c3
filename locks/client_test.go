package locks

import (
	"go/ast"
	"maps"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/stack"
	"github.com/sluice/sluice/internal/testing/golden"
	"github.com/sluice/sluice/vcs"
)

type memoryTable struct {
	locks map[stack.StateID]Lock
	woken []int
}

func (m *memoryTable) Lock(state stack.StateID) Lock {
	lock := m.locks[state]
	lock.State = state
	return lock
}

func (m *memoryTable) PutLock(lock Lock) { m.locks[lock.State] = lock }

func (m *memoryTable) LocksOf(pull vcs.PullID) []Lock {
	return slices.DeleteFunc(slices.Collect(maps.Values(m.locks)), func(lock Lock) bool { return lock.Place(pull) < 0 })
}

// as begins a transaction of a pull request.
func (m *memoryTable) as(number int) *Client {
	m.woken = nil
	return NewClient(m, pull(number), time.Unix(1, 0), func(other vcs.PullID) {
		if other.Number != number {
			m.woken = append(m.woken, other.Number)
		}
	})
}

func TestAClientWakesThoseWhomAChangeConcerns(t *testing.T) {
	table := &memoryTable{locks: map[stack.StateID]Lock{}}
	want := func(after string, woken ...int) {
		t.Helper()
		if !slices.Equal(table.woken, woken) {
			t.Errorf("%s woke %v, want %v", after, table.woken, woken)
		}
	}
	table.as(1).Request("a", "a", "main", time.Time{})
	table.as(2).Request("a", "a", "main", time.Time{})
	table.as(3).Watch("a")
	table.as(1).BeginApply([]stack.StateID{"a"}, "run")
	table.as(1).Interrupt("run")
	want("an interruption", 2)
	table.as(1).Release("a")
	want("a release before the recovery")
	table.as(1).EndApply("run")
	want("the recovery", 3, 2)

	holder := table.as(1)
	holder.Release("a")
	want("the release", 2)
	if len(holder.Claimed()) > 0 || !table.as(2).MayApply([]stack.StateID{"a"}) {
		t.Errorf("the lock has not passed on: %+v", table.locks)
	}
}

func TestDeadlockNamesTheCircleInItsOrder(t *testing.T) {
	table := &memoryTable{locks: map[stack.StateID]Lock{}}
	states := []stack.StateID{"a", "b", "c"}
	for i := range 2 * len(states) {
		if circle := table.as(1).Deadlock(); circle != nil {
			t.Fatalf("the circle %v is not closed yet", circle)
		}
		// Each takes its own state, and then asks for the next one's.
		table.as(i%3+1).Request(states[(i+i/3)%3], "", "", time.Time{})
	}
	if circle := table.as(1).Deadlock(); !slices.Equal(circle, []vcs.PullID{pull(2), pull(3)}) {
		t.Errorf("the circle is %v", circle)
	}
}

func TestTheServerStoresNoLockByItself(t *testing.T) {
	dirs, err := filepath.Glob("../server/internal/*")
	if err != nil || len(dirs) == 0 {
		t.Fatal("the server's packages are not found", err)
	}
	for _, dir := range append(dirs, "../server") {
		golden.Inspect(t, dir, func(node ast.Node) bool {
			if selector, ok := node.(*ast.SelectorExpr); ok && selector.Sel.Name == "PutLock" {
				t.Errorf("%s stores a lock without a Client", dir)
			}
			return true
		})
	}
}
