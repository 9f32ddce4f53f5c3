package oneshot

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/sluice/sluice/executor/internal/failure"
	"github.com/sluice/sluice/internal/stack"
	"github.com/sluice/sluice/internal/suggest"
)

// maxQuoted keeps a line that quotes two texts under 300 characters.
const maxQuoted = 70

// refusal has a line for each job that an ordinary plan may not treat as it does.
func (o *ordinary) refusal(jobs []job, made Made) error {
	var errs []error
	for _, j := range jobs {
		switch {
		case j.wanted && j.runs():
		case j.unfinished() && (j.runs() || j.listed && j.reconfigured()):
			errs = append(errs, j.unfinishedError("run it"))
		case j.unfinished() && (j.deleted() || j.gone):
			errs = append(errs, j.unfinishedError("remove it"))
		case o.needsHold(j):
			errs = append(errs, failure.New("the job %s has vanished, and cannot be kept from running again: %s; to run it, use `plan --jobs`",
				short(j.address), o.whyNotHeld(j, made)))
		case j.listed && j.replacedForDrift() && !slices.Contains(o.replace, j.address):
			errs = append(errs, failure.New("the job %s was changed outside Terraform, so this plan would replace it and run it again; add what changed to ignore_changes, or use `plan --jobs`",
				short(j.address)))
		case j.listed && j.recorded() && j.actions().Create() && !j.gone:
			errs = append(errs, failure.New("the job %s has run before, but the state lacks it, so this plan would run it again; to do that, use `plan --jobs`",
				short(j.address)))
		}
	}
	return errors.Join(errs...)
}

func (j job) unfinishedError(effect string) error {
	state := "is tainted"
	switch j.record.Outcome {
	case stack.JobFailed:
		state = "failed"
	case stack.JobInterrupted:
		state = "was interrupted"
	case stack.JobNotStarted:
		state = "was not started"
	case stack.JobUnknown, stack.JobRunning:
		state = "has an unknown result"
	case stack.JobDone:
	}
	return failure.New("the job %s %s, and this plan would %s; run it with `plan --jobs`, or drop it with %s",
		short(j.address), state, effect, dropCommand(j.address))
}

func (o *ordinary) whyNotHeld(j job, made Made) string {
	if twin, found := made.Twins[j.storedAs]; found {
		return fmt.Sprintf("%s has the same values, and is not held", short(twin))
	}
	if why := o.engine.WhyNoRelay; why != "" {
		return fmt.Sprintf("the provider relay is not used (%s)", short(why))
	}
	return "the provider relay did not recognize it (plan again if the state has just changed)"
}

func dropCommand(address string) string {
	switch {
	case short(address) != address:
		address = "ADDRESS"
	case strings.Contains(address, `"`):
		address = "'" + address + "'"
	}
	return "`plan --destroy -- -target=" + address + "`"
}

func matchesNothing(pattern string, addresses []string) string {
	next := "correct it in sluice.yaml"
	if near := suggest.Near(pattern, addresses, 1); len(near) > 0 {
		next = "the nearest is " + short(near[0])
	}
	return fmt.Sprintf("one_shot.resources has %s, which matches no resource; %s", short(pattern), next)
}

// again says why a plan is made again, or nothing if no address calls for it.
func again(format string, addresses []string) string {
	if len(addresses) == 0 {
		return ""
	}
	return fmt.Sprintf(format, strings.Join(addresses, ", ")) + "; disregard the plan above, which is made again"
}

// short cuts the middle out of a long text.
func short(text string) string {
	runes := []rune(text)
	if len(runes) <= maxQuoted {
		return text
	}
	return string(runes[:maxQuoted/2]) + "…" + string(runes[len(runes)-maxQuoted/2+1:])
}
