package store

import (
	"go/ast"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/testing/golden"
	"github.com/sluice/sluice/vcs"
)

var (
	resettable = []Phase{Idle, Planning, PlanFailed, NoChanges, Planned, Applied, ApplyFailed, LeftOut, Orphaned, ResourcesKept, Superseded, GivenUp}
	allPhases  = append([]Phase{ApplyQueued, Applying, Interrupted}, resettable...)
)

// transitions is the diagram on Phase. The tests of package decide fail on any other.
var transitions = map[string]struct {
	from []Phase
	to   Phase
	take func(*Stack)
}{
	"Reset":         {resettable, Idle, (*Stack).Reset},
	"StartPlan":     {[]Phase{Idle}, Planning, func(s *Stack) { s.StartPlan("run") }},
	"RepeatPlan":    {[]Phase{Planning}, Idle, (*Stack).RepeatPlan},
	"FailPlan":      {[]Phase{Idle, Planning}, PlanFailed, func(s *Stack) { s.FailPlan("run", "it broke") }},
	"FindNoChanges": {[]Phase{Idle, Planning}, NoChanges, (*Stack).FindNoChanges},
	"LeaveOut":      {[]Phase{Idle, Planning}, LeftOut, (*Stack).LeaveOut},
	"Orphan":        {[]Phase{Planning}, Orphaned, (*Stack).Orphan},
	"KeepPlan":      {[]Phase{Planning}, Planned, func(s *Stack) { s.KeepPlan(Plan{}) }},
	"QueueApply":    {[]Phase{Planned}, ApplyQueued, func(s *Stack) { s.QueueApply("run") }},
	"WithdrawApply": {[]Phase{ApplyQueued}, Planned, (*Stack).WithdrawApply},
	"StartApply":    {[]Phase{ApplyQueued}, Applying, (*Stack).StartApply},
	"StartEdit":     {[]Phase{Idle}, Applying, func(s *Stack) { s.StartEdit("run", "commit") }},
	"FinishApply":   {[]Phase{Applying}, Applied, (*Stack).FinishApply},
	"FailApply":     {[]Phase{Applying}, ApplyFailed, (*Stack).FailApply},
	"EndUnapplied":  {[]Phase{Applying}, Idle, (*Stack).EndUnapplied},
	"Interrupt":     {[]Phase{Applying}, Interrupted, (*Stack).Interrupt},
	"Recover":       {[]Phase{Interrupted}, Idle, (*Stack).Recover},
	"KeepResources": {[]Phase{Idle}, ResourcesKept, (*Stack).KeepResources},
	"Supersede":     {[]Phase{Idle}, Superseded, func(s *Stack) { s.Supersede(vcs.PullID{}, time.Time{}) }},
	"GiveUp":        {[]Phase{Idle}, GivenUp, func(s *Stack) { s.GiveUp(time.Time{}) }},
}

func TestTransitionsFollowTheTable(t *testing.T) {
	for name, want := range transitions {
		for _, from := range allPhases {
			s := &Stack{Phase: from, Plan: &Plan{}}
			want.take(s)
			if allowed := len(s.Unexpected) == 0; s.Phase != want.to || allowed != slices.Contains(want.from, from) {
				t.Errorf("%s leads from %s to %s, and allowed is %t", name, from, s.Phase, allowed)
			}
		}
	}
}

func TestOnlyTheTransitionsChangeThePhase(t *testing.T) {
	named := func(node ast.Node, name string) bool {
		selector, ok := node.(*ast.SelectorExpr)
		return ok && selector.Sel.Name == name
	}
	dirs, err := filepath.Glob("../../server/internal/*")
	if err != nil || len(dirs) == 0 {
		t.Fatal("the server's packages are not found", err)
	}
	for _, dir := range append(dirs, ".", "../../server") {
		var function string
		golden.Inspect(t, dir, func(node ast.Node) bool {
			switch node := node.(type) {
			case *ast.FuncDecl:
				function = node.Name.Name
			case *ast.AssignStmt:
				assigns := slices.ContainsFunc(node.Lhs, func(target ast.Expr) bool { return named(target, "Phase") })
				if assigns && (dir != "." || function != "move") {
					t.Errorf("%s in %s assigns a phase", function, dir)
				}
			case *ast.CallExpr:
				if _, listed := transitions[function]; dir == "." && named(node.Fun, "move") && !listed {
					t.Errorf("the table lacks %s", function)
				}
			}
			return true
		})
	}
}
