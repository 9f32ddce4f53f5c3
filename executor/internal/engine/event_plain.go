package engine

import (
	"regexp"
	"slices"
	"strings"

	tfjson "github.com/hashicorp/terraform-json"
)

// An address has spaces only within a key's quotes.
const plainAddress = `^((?:[^\s"]|"(?:[^"\\]|\\.)*")+)`

var (
	plainStep = regexp.MustCompile(plainAddress + `(?: \((?:deposed object )?([0-9a-f]{8})\))?: ` +
		`(?:(Creating|Modifying|Destroying|Reading)\.\.\.|(Creation|Modifications|Destruction|Read) complete after \S+)(?: \[(\w+)=(.*)\])?$`)
	plainProvision = regexp.MustCompile(plainAddress + `(?:: Provisioning with '([\w-]+)'\.\.\.| \(([\w-]+)\): (.*))$`)
	plainActions   = map[string]tfjson.Action{
		"Creating": tfjson.ActionCreate, "Creation": tfjson.ActionCreate,
		"Modifying": tfjson.ActionUpdate, "Modifications": tfjson.ActionUpdate,
		"Destroying": tfjson.ActionDelete, "Destruction": tfjson.ActionDelete,
		"Reading": tfjson.ActionRead, "Read": tfjson.ActionRead,
	}
)

func (r *eventReader) readPlain(line string) {
	if line == interruptLine {
		r.tell(Event{Kind: Interrupt})
	} else if m := plainStep.FindStringSubmatch(line); m != nil {
		event := Event{Kind: ApplyStart, Address: m[1], Deposed: m[2], Action: plainActions[m[3]+m[4]], IDKey: m[5], IDValue: m[6]}
		if m[3] != "" {
			r.unfinished = append(r.unfinished, event)
		} else {
			event.Kind = ApplyComplete
			if i := slices.IndexFunc(r.unfinished, func(e Event) bool { return e.Address == event.Address && e.Action == event.Action }); i >= 0 {
				r.unfinished = slices.Delete(r.unfinished, i, i+1)
			}
		}
		r.tell(event)
	} else if m := plainProvision.FindStringSubmatch(line); m != nil {
		event := Event{Kind: ProvisionProgress, Address: m[1], Provisioner: m[2] + m[3], Output: strings.TrimSpace(m[4])}
		if m[2] != "" {
			event.Kind = ProvisionStart
		}
		r.tell(event)
	}
}

// failUnfinished is for an apply that failed in order. A plain engine has no line for a change that fails.
func (r *eventReader) failUnfinished() {
	for _, event := range r.unfinished {
		r.tell(Event{Kind: ApplyErrored, Address: event.Address, Action: event.Action})
	}
}
