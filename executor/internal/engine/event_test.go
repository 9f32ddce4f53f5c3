package engine

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/sluice/sluice/executor/internal/output"
	"github.com/sluice/sluice/internal/secret"
)

// readAll returns the reader, its events and the log.
func readAll(t *testing.T, plain bool, printed string) (*eventReader, []Event, string) {
	file := filepath.Join(t.TempDir(), "log")
	log, err := output.CreateLog(file, (*secret.Masker)(nil).With("hunter2-hunter2"), strings.NewReplacer())
	if err != nil {
		t.Fatal(err)
	}
	var events []Event
	r := &eventReader{stdout: log.Stream(), stderr: log.Stream(), plain: plain, onEvent: func(e Event) { events = append(events, e) }}
	_, _ = r.Write([]byte(printed))
	r.flush()
	r.failUnfinished()
	r.stdout.Close()
	r.stderr.Close()
	if err := log.Close(); err != nil {
		t.Fatal(err)
	}
	text, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	return r, events, string(text)
}

func TestMessagesKeepSecretsOutOfTheLog(t *testing.T) {
	long := strings.Repeat("x", 200_000)
	r, events, log := readAll(t, false, `Acquiring state lock.
{"@message":"Outputs: 1","outputs":{"a":{"sensitive":true,"value":"in-clear"}},"type":"outputs"}
{"@message":"Error: No","diagnostic":{"severity":"error","summary":"No","address":"a.b","detail":"hunter2-hunter2 `+long+`",`+
		`"range":{"filename":"main.tf","start":{"line":3}},"snippet":{"context":"locals","code":"  a = var.v","start_line":3,"values":[{"traversal":"var.v","statement":"is \"given\""}]}},"type":"diagnostic"}
{"@message":"\nTwo interrupts received. Exiting immediately.\n","type":"log"}
no end of line{"@message":"Emergency state dump","hook":7,"state":{"lineage":"whole"},"type":"log"}
{"@message":"Emergency state dump","state":{"lineage":"cut`)
	for _, secret := range []string{"in-clear", "hunter2", "given", "lineage"} {
		if strings.Contains(log, secret) {
			t.Errorf("%q is in the log", secret)
		}
	}
	for _, part := range []string{
		"Acquiring state lock.\n", "a = <sensitive>\n", "*** " + long + "\n", brokenMark,
		"Error: No\n\n  with a.b,\n  on main.tf line 3, in locals:\n   3:   a = var.v\n    ├────────────────\n    │ var.v is ***\n",
	} {
		if !strings.Contains(log, part) {
			t.Errorf("%.200q is missing from:\n%.1000s", part, log)
		}
	}
	if failed := (&Error{stderr: r.stderr.Text()}); !failed.reports("No") || !failed.disorderly() {
		t.Errorf("the errors are %.200q", failed.stderr)
	}
	if string(r.state) != `{"lineage":"whole"}`+"\n" || len(events) != 2 || !events[0].Outputs["a"].Value.IsNull() {
		t.Errorf("the state is %q, with %d events", r.state, len(events))
	}
}

func TestEventsOfAPlainEngine(t *testing.T) {
	_, got, _ := readAll(t, true, `module.m["a: b"].x.y: Creating...
module.m["a: b"].x.y: Provisioning with 'local-exec'...
module.m["a: b"].x.y (local-exec): Creation complete after 0s
x.z (00c0ffee): Destroying... [id=a]b]
x.z: Still destroying... [id=a]b, 10s elapsed]
x.z: Destruction complete after 1m2s
Interrupt received.`)
	const keyed = `module.m["a: b"].x.y`
	want := []Event{
		{Kind: ApplyStart, Address: keyed, Action: "create"},
		{Kind: ProvisionStart, Address: keyed, Provisioner: "local-exec"},
		{Kind: ProvisionProgress, Address: keyed, Provisioner: "local-exec", Output: "Creation complete after 0s"},
		{Kind: ApplyStart, Address: "x.z", Action: "delete", Deposed: "00c0ffee", IDKey: "id", IDValue: "a]b"},
		{Kind: ApplyComplete, Address: "x.z", Action: "delete"},
		{Kind: Interrupt},
		{Kind: ApplyErrored, Address: keyed, Action: "create"},
	}
	if diff := cmp.Diff(want, got, cmpopts.IgnoreFields(Event{}, "Outputs")); diff != "" {
		t.Error(diff)
	}
}
