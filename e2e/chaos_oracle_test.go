package e2e

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// object is one instance in a state.
type object struct {
	address string
	// value tells it from every other object that its address ever has.
	value            string
	deposed, tainted bool
	// hidden is set if plans will not show its content.
	hidden bool
}

func objectsIn(t *testing.T, raw []byte) (objects []object) {
	t.Helper()
	var state struct {
		Resources []struct {
			Module, Type, Name string
			Instances          []struct {
				Key             json.RawMessage `json:"index_key"`
				Sensitive       json.RawMessage `json:"sensitive_attributes"`
				Status, Deposed string
				Attributes      struct{ Filename, Hex, Result, RFC3339, ID string }
			}
		}
	}
	if raw != nil {
		must(t, json.Unmarshal(raw, &state))
	}
	for _, r := range state.Resources {
		for _, i := range r.Instances {
			address := strings.TrimPrefix(r.Module+"."+r.Type+"."+r.Name, ".")
			if i.Key != nil {
				address += "[" + string(i.Key) + "]"
			}
			a := i.Attributes
			objects = append(objects, object{
				address: address, value: cmp.Or(a.Filename, a.Hex, a.Result, a.RFC3339, a.ID),
				deposed: i.Deposed != "", tainted: i.Status == "tainted", hidden: strings.Contains(string(i.Sensitive), `"content"`),
			})
		}
	}
	return objects
}

// witness is a file that a provider has written. Terraform could ask for it
// only with the answer about another object in hand, so it proves that object.
type witness struct {
	path, address string
	// Of is that object's address. It is empty if the writer was killed half-way.
	Of, Value string
	// Until is the last generation that wants the object.
	Until int
}

// cloud is where the objects of testdata/chaos really are. It judges a state
// by them alone, and never by what Sluice has recorded.
type cloud struct {
	t          *testing.T
	dir, marks string
}

func (c cloud) list(dir string) (names []string) {
	entries, err := os.ReadDir(dir)
	must(c.t, err)
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

func (c cloud) witnesses() (all []witness) {
	for _, name := range c.list(c.dir) {
		w := witness{path: filepath.Join(c.dir, name)}
		w.address, _, _ = strings.Cut(name, " ")
		content, err := os.ReadFile(w.path)
		must(c.t, err)
		if len(content) > 0 {
			must(c.t, json.Unmarshal(content, &w))
		}
		all = append(all, w)
	}
	return all
}

// madeIn returns the addresses of a generation's files, and of what they prove.
func (c cloud) madeIn(generation int) (addresses []string) {
	for _, w := range c.witnesses() {
		if strings.HasSuffix(w.path, fmt.Sprint(" ", generation)) {
			addresses = append(addresses, w.address, cmp.Or(w.Of, w.address))
		}
	}
	return addresses
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// find returns the object with that address and value, which no other address may have.
func (c cloud) find(objects []object, address, value string) (object, bool) {
	same := slices.DeleteFunc(slices.Clone(objects), func(o object) bool { return o.value != value })
	if len(same) == 0 {
		return object{}, false
	}
	if len(same) > 1 || same[0].address != address {
		c.t.Errorf("%s belongs in the state once, at %s, which has %+v", value, address, same)
	}
	return same[0], true
}

// excused is whether a report owns up to an object that no journal can place.
func excused(report, address string) bool {
	for line := range strings.Lines(report) {
		ambiguous := strings.HasPrefix(address, "random_id.twin[") && strings.Contains(line, "ambiguous")
		if (ambiguous || address == "terraform_data.builtin") && strings.Contains(line, "`"+address+"`") {
			return true
		}
	}
	return false
}

// judge checks a state against the files, and against the report of its
// recovery. It gives what later states must keep, and the files that are orphans.
func (c cloud) judge(objects []object, generation int, report string) (kept []object, orphans []string) {
	for _, w := range c.witnesses() {
		file, found := c.find(objects, w.address, w.path)
		if found && w.Of == "random_password.secret" && !file.hidden {
			c.t.Errorf("the state does not mark the content of %s as sensitive, so a plan would show the password", w.address)
		}
		if !found {
			orphans = append(orphans, w.path)
			if !strings.Contains(report, "to = "+w.address+"\n") {
				c.t.Errorf("%s exists, but is neither in the state nor named with an import block", filepath.Base(w.path))
			}
		}
		if w.Of == "" {
			continue
		}
		switch o, found := c.find(objects, w.Of, w.Value); {
		case !found && !excused(report, w.Of):
			c.t.Errorf("the state lacks %s = %s, which %s proves", w.Of, w.Value, filepath.Base(w.path))
		case !found || w.Until < generation:
		case o.deposed || o.tainted && !strings.Contains(o.address, "provisioned"):
			c.t.Errorf("%+v is whole and current, as %s proves", o, filepath.Base(w.path))
		case !o.tainted:
			kept = append(kept, o)
		}
	}
	c.judgeDeletes(objects)
	c.judgeProvisioner(objects, generation)
	return kept, orphans
}

// judgeDeletes relies on an item's base going only when its top is confirmed gone.
func (c cloud) judgeDeletes(objects []object) {
	current := map[string]bool{}
	for _, o := range objects {
		if strings.HasSuffix(o.address, ".local_file.top") && !exists(strings.Replace(o.value, ".local_file.top ", ".local_file.base ", 1)) {
			c.t.Errorf("%s is in the state, although its delete was confirmed", o.address)
		}
		if !o.deposed && current[o.address] {
			c.t.Errorf("%s has two current objects", o.address)
		}
		current[o.address] = current[o.address] || !o.deposed
	}
}

// judgeProvisioner relies on a provisioner beginning only when its object is confirmed.
func (c cloud) judgeProvisioner(objects []object, generation int) {
	const address = "random_id.provisioned"
	marks := slices.DeleteFunc(c.list(c.marks), func(name string) bool { return !strings.HasPrefix(name, fmt.Sprintf("began-%d-", generation)) })
	found := false
	for _, mark := range marks {
		_, here := c.find(objects, address, mark[strings.LastIndex(mark, "-")+1:])
		found = found || here
	}
	if len(marks) > 0 && !found {
		c.t.Errorf("the state lacks %s, whose provisioner has begun: %q", address, marks)
	}
	for _, o := range objects {
		if o.address == address && !o.tainted && !exists(filepath.Join(c.marks, "ended-"+o.value)) {
			c.t.Errorf("%s is not tainted, although its provisioner never ended", address)
		}
	}
}

// wantSettled checks a state after an apply that has run to its end.
func (c cloud) wantSettled(objects []object, generation int, kept []object) {
	c.judge(objects, generation, "")
	for _, o := range kept {
		if !slices.Contains(objects, o) {
			c.t.Errorf("%s has not kept its value %s", o.address, o.value)
		}
	}
	for _, o := range objects {
		if o.deposed || o.tainted || strings.Contains(o.address, "local_file.") && !exists(o.value) {
			c.t.Errorf("%+v is left over in the state", o)
		}
	}
	all := c.witnesses()
	if stale := slices.ContainsFunc(all, func(w witness) bool { return w.Until < generation }); stale || len(all) != chaosFiles || len(objects) != chaosObjects {
		c.t.Errorf("want %d objects and %d files of this generation, got %d objects and %q", chaosObjects, chaosFiles, len(objects), c.list(c.dir))
	}
}
