package engine

import (
	"bytes"
	"encoding/json"
	"errors"
	"regexp"
	"slices"
	"strings"

	tfjson "github.com/hashicorp/terraform-json"

	"github.com/sluice/sluice/executor/internal/output"
	"github.com/sluice/sluice/internal/secret"
)

// EventKind is what an Event tells of.
type EventKind string

// The kinds, by the engines' own names. Before Terraform 0.15.3 there are only
// Interrupt, ProvisionStart, ProvisionProgress and those that begin with Apply.
const (
	ApplyStart EventKind = "apply_start"
	// ApplyComplete comes after the resource's provisioners.
	ApplyComplete     EventKind = "apply_complete"
	ApplyErrored      EventKind = "apply_errored"
	ProvisionStart    EventKind = "provision_start"
	ProvisionProgress EventKind = "provision_progress"
	ProvisionComplete EventKind = "provision_complete"
	// ProvisionErrored is followed by ApplyComplete under on_failure = continue.
	ProvisionErrored EventKind = "provision_errored"
	Diagnostic       EventKind = "diagnostic"
	Outputs          EventKind = "outputs"
	ChangeSummary    EventKind = "change_summary"
	// Drift is a change that was made outside the engine. Only a plan tells of it.
	Drift EventKind = "resource_drift"
	// Interrupt says that the engine has begun to stop. The name is Sluice's.
	Interrupt EventKind = "interrupt"
)

// Event is one step of a command. Nothing in it is masked.
type Event struct {
	Kind    EventKind
	Address string
	// Type is the resource's. Older engines do not tell it.
	Type string
	// Action is never a replacement, which comes as a create and a delete.
	Action tfjson.Action
	// IDKey and IDValue are the attribute that the engine shows for the object. It need not be unique.
	IDKey, IDValue string
	// Deposed is the key of a deposed object. Only older engines tell it, and only in ApplyStart.
	Deposed string
	// Provisioner is a provisioner's type, and Output a line that it printed.
	Provisioner, Output string

	Diagnostic tfjson.Diagnostic
	// Outputs lack the values of the sensitive ones.
	Outputs map[string]output.Value
	Changes Changes
}

// Changes counts what an apply did.
type Changes struct {
	Add    int `json:"add"`
	Change int `json:"change"`
	Import int `json:"import"`
	Remove int `json:"remove"`
}

const (
	interruptLine  = "Interrupt received."
	suppressedLine = "(output suppressed due to "
	// The keys of a message are sorted.
	messageStart = `{"@`
	brokenMark   = "[Sluice left out a message that it could not read]"
)

// message is one line of -json.
type message struct {
	Text       string                  `json:"@message"`
	Type       EventKind               `json:"type"`
	Hook       step                    `json:"hook"`
	Change     step                    `json:"change"`
	Diagnostic tfjson.Diagnostic       `json:"diagnostic"`
	Outputs    map[string]output.Value `json:"outputs"`
	Changes    Changes                 `json:"changes"`
	State      json.RawMessage         `json:"state"`
}

type step struct {
	Resource struct {
		Address string `json:"addr"`
		Type    string `json:"resource_type"`
	} `json:"resource"`
	Action      tfjson.Action `json:"action"`
	IDKey       string        `json:"id_key"`
	IDValue     string        `json:"id_value"`
	Provisioner string        `json:"provisioner"`
	Output      string        `json:"output"`
}

func (s step) event(kind EventKind) Event {
	return Event{
		Kind: kind, Address: s.Resource.Address, Type: s.Resource.Type, Action: s.Action,
		IDKey: s.IDKey, IDValue: s.IDValue, Provisioner: s.Provisioner, Output: s.Output,
	}
}

// eventReader takes a command's standard output. It gives events to onEvent, and
// to the two streams what the engine would have printed on each without -json.
type eventReader struct {
	stdout, stderr *output.Stream
	onEvent        func(Event)
	// plain is set for an engine that has no -json.
	plain bool

	partial []byte
	// state is the engine's last resort, when it could save it nowhere.
	state []byte
	// unfinished is what a plain engine has begun and not completed.
	unfinished []Event
	// masker, if set, tells whether the secret in a command is known. secretive are the resources whose provisioners have one.
	masker    *secret.Masker
	secretive []string
}

func (r *eventReader) Write(chunk []byte) (int, error) {
	for piece := range bytes.Lines(chunk) {
		if r.partial = append(r.partial, piece...); bytes.HasSuffix(piece, []byte("\n")) {
			r.flush()
		}
	}
	return len(chunk), nil
}

// flush ends the line, if one has begun.
func (r *eventReader) flush() {
	if len(r.partial) == 0 {
		return
	}
	line := strings.TrimRight(string(r.partial), "\r\n")
	r.partial = r.partial[:0]
	if r.plain {
		r.stdout.Add(line)
		r.readPlain(line)
		return
	}
	// Backends and wrappers print text even so, and may not end their line.
	text, rest, found := strings.Cut(line, messageStart)
	if text != "" || !found {
		r.stdout.Add(text)
	}
	if found {
		r.readMessage(messageStart + rest)
	}
}

func (r *eventReader) readMessage(line string) {
	var m message
	err := json.Unmarshal([]byte(line), &m)
	// A field of a form that is not known spoils no other.
	if _, partly := errors.AsType[*json.UnmarshalTypeError](err); err != nil && !partly {
		r.stdout.Add(brokenMark) // It may be half of a state.
		return
	}
	if m.State != nil {
		r.state = slices.Concat(m.State, []byte("\n"))
		r.stderr.Add(output.DumpMark)
		return
	}
	switch m.Type {
	case "version", "planned_change":
	case Drift:
		r.tell(m.Change.event(Drift))
	case ApplyStart, ApplyComplete, ApplyErrored, ProvisionStart, ProvisionComplete, ProvisionErrored:
		r.stdout.AddNow(m.Text)
		r.tell(m.Hook.event(m.Type))
	case ProvisionProgress:
		if address := m.Hook.Resource.Address; strings.HasPrefix(m.Hook.Output, suppressedLine) && !slices.Contains(r.secretive, address) {
			r.secretive = append(r.secretive, address)
		}
		r.stdout.AddNow(m.Hook.Resource.Address + " (" + m.Hook.Provisioner + "): " + m.Hook.Output)
		r.tell(m.Hook.event(m.Type))
	case Diagnostic:
		m.Diagnostic.Detail = r.withoutSecretCommand(m.Diagnostic)
		if m.Diagnostic.Severity == tfjson.DiagnosticSeverityWarning {
			r.stdout.AddDiagnostic(m.Diagnostic)
		} else {
			r.stderr.AddDiagnostic(m.Diagnostic)
		}
		r.tell(Event{Kind: Diagnostic, Address: m.Diagnostic.Address, Diagnostic: m.Diagnostic})
	case Outputs:
		r.readOutputs(m.Outputs)
	case ChangeSummary:
		r.stdout.Add("\n" + m.Text)
		r.tell(Event{Kind: ChangeSummary, Changes: m.Changes})
	default:
		r.readText(m.Text)
	}
}

var failedCommand = regexp.MustCompile(`(?s)^Error running command '(.*?)': (?:exit status|signal|exec|fork|chdir)`)

// withoutSecretCommand masks all of a command whose secret is in no plan or state, as when the code computes it.
func (r *eventReader) withoutSecretCommand(d tfjson.Diagnostic) string {
	at := failedCommand.FindStringSubmatchIndex(d.Detail)
	if at == nil || !slices.Contains(r.secretive, d.Address) || r.masker.Holds(d.Detail[at[2]:at[3]]) {
		return d.Detail
	}
	return d.Detail[:at[2]] + secret.Masked + d.Detail[at[3]:]
}

func (r *eventReader) readOutputs(outputs map[string]output.Value) {
	for name, value := range outputs {
		if value.Sensitive {
			outputs[name] = output.Value{Sensitive: true}
		}
	}
	r.stdout.AddOutputs(outputs)
	r.tell(Event{Kind: Outputs, Outputs: outputs})
}

func (r *eventReader) readText(text string) {
	said := strings.TrimSpace(text)
	if strings.HasPrefix(said, twoInterrupts) {
		r.stderr.Add(text)
		return
	}
	r.stdout.Add(text)
	if strings.HasPrefix(said, interruptLine) {
		r.tell(Event{Kind: Interrupt})
	}
}

func (r *eventReader) tell(event Event) {
	if r.onEvent != nil {
		r.onEvent(event)
	}
}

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
