package repair_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	tfjson "github.com/hashicorp/terraform-json"

	"github.com/sluice/sluice/executor/internal/journal"
	"github.com/sluice/sluice/executor/internal/statefile"
	"github.com/sluice/sluice/internal/stack"
)

const provider = `provider["registry.terraform.io/acme/x"]`

type failer interface {
	Helper()
	Fatal(...any)
}

func must(t failer, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// attributes spells "id" or "id.value" as an object, and "" as none.
func attributes(short string) json.RawMessage {
	if short == "" {
		return nil
	}
	id, value, _ := strings.Cut(short, ".")
	return fmt.Appendf(nil, `{"id":%q,"value":%q}`, id, value)
}

// state takes objects of the type x, each as "name=id.value", with "/key" after the name if deposed and "!" at the end if tainted.
func state(serial int, objects ...string) []byte {
	entries := []string{}
	instances := map[string][]string{}
	for _, o := range objects {
		place, short, _ := strings.Cut(o, "=")
		name, deposed, _ := strings.Cut(place, "/")
		status := ""
		if strings.HasSuffix(short, "!") {
			status = statefile.Tainted
		}
		instances[name] = append(instances[name], fmt.Sprintf(`{"deposed":%q,"status":%q,"attributes":%s}`, deposed, status, attributes(strings.TrimSuffix(short, "!"))))
	}
	for name, list := range instances {
		entries = append(entries, fmt.Sprintf(`{"mode":"managed","type":"x","name":%q,"provider":%q,"instances":[%s]}`, name, provider, strings.Join(list, ",")))
	}
	slices.Sort(entries)
	return fmt.Appendf(nil, `{"version":4,"serial":%d,"lineage":"ours","resources":[%s]}`, serial, strings.Join(entries, ","))
}

// listing undoes state. A key that the repair has made up is given as "new".
func listing(t failer, text []byte) (objects []string) {
	t.Helper()
	parsed, err := statefile.Parse(text)
	must(t, err)
	for _, o := range parsed.Objects {
		var values struct{ ID, Value string }
		must(t, json.Unmarshal(o.Attributes, &values))
		line := o.Resource.Name
		if len(o.Deposed) == 8 {
			line += "/new"
		} else if o.Deposed != "" {
			line += "/" + o.Deposed
		}
		line += "=" + strings.TrimSuffix(values.ID+"."+values.Value, ".")
		if o.Status == statefile.Tainted {
			line += "!"
		}
		objects = append(objects, line)
	}
	slices.Sort(objects)
	return objects
}

type option = func(*journal.Step)

func step(action tfjson.Action, name, prior, result string, options ...option) journal.Step {
	s := journal.Step{
		Resource: journal.Resource{Address: "x." + name, Type: "x", Name: name, Provider: provider},
		Shown:    "shown." + name, Action: action, Status: journal.Finished, Provisioned: true,
		Answer: &journal.Answer{Prior: attributes(prior), New: attributes(result)},
	}
	for _, apply := range options {
		apply(&s)
	}
	return s
}

func create(name, result string, options ...option) journal.Step {
	return step(tfjson.ActionCreate, name, "", result, options...)
}

func update(name, prior, result string, options ...option) journal.Step {
	return step(tfjson.ActionUpdate, name, prior, result, options...)
}

func remove(name, prior string, options ...option) journal.Step {
	return step(tfjson.ActionDelete, name, prior, "", options...)
}

func failed(s *journal.Step)        { s.Failed = true }
func unprovisioned(s *journal.Step) { s.Provisioned = false }
func unrelayed(s *journal.Step)     { s.Answer = nil }
func inFlight(s *journal.Step)      { s.Status, s.Answer = journal.InFlight, nil }
func notStarted(s *journal.Step)    { s.Status, s.Answer = journal.NotStarted, nil }
func replaces(s *journal.Step)      { s.Replaces = true }
func createFirst(s *journal.Step)   { s.Replaces, s.CreateFirst = true, true }

func from(name string) option   { return func(s *journal.Step) { s.PreviousAddress = "x." + name } }
func deposed(key string) option { return func(s *journal.Step) { s.Deposed = key } }

func reportedID(id string) option {
	return func(s *journal.Step) { s.Orphan.Values = []stack.Setting{{Name: "id", Value: fmt.Sprintf("%q", id)}} }
}

func untied(result string, names ...string) journal.Untied {
	u := journal.Untied{Type: "x", Action: tfjson.ActionCreate, Answer: journal.Answer{New: attributes(result)}}
	for _, name := range names {
		u.Orphan.Addresses = append(u.Orphan.Addresses, "shown."+name)
	}
	return u
}

func doubts(orphans []stack.Orphan) string {
	var all []string
	for _, o := range orphans {
		all = append(all, fmt.Sprintf("%s %s", o.Doubt, strings.ReplaceAll(strings.Join(o.Addresses, "|"), "shown.", "")))
	}
	return strings.Join(all, ", ")
}
