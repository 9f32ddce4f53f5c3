package e2e

import (
	"net/http"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
)

func TestAWalkThroughAllPages(t *testing.T) {
	onOneForge(t, func(t *team) {
		b, root := newBrowser(t.T), t.sluice.url
		hostile := "<img src=x> " + strings.Repeat("wide", 40)
		broken := `output "broken" { value = file("` + hostile + `") }`
		t.begin(files{
			"network/main.tf": t.stack("network", "one"), "app/main.tf": t.stack("app", "one"),
			"sluice.yaml": "stacks:\n  - dir: app\n    depends_on: [network]\n",
		})
		b.visit(root + "/")
		b.inspect("sign-in")
		b.signIn(root)
		b.awaitText("Nothing needs a person")

		b.do(chromedp.Focus(`//a[.="Freeze applies…"]`))
		p := t.open(files{"app/main.tf": t.stack("app", "two") + broken})
		b.awaitText("plan failed")
		if focused := ask(b, chromedp.Evaluate[string]("document.activeElement.textContent")); focused != "Freeze applies…" {
			t.Errorf("the overview's refresh has moved the focus to %q", focused)
		}
		b.inspect("overview")

		look := func(label, name string, want ...string) {
			t.Helper()
			if status := b.press(label); status != http.StatusOK {
				t.Fatalf("%s gives %d", label, status)
			}
			b.awaitText(want...)
			b.inspect(name)
		}
		look("Pull requests", "pulls", p.branch, "0 of 1 stack settled")
		b.load(chromedp.Click(chromedp.CSS("tbody a")))
		b.awaitText(hostile, "fix the error")
		b.inspect("pull")
		p.push(t.app("two"))
		b.awaitText("planned", "+1", "comment apply")
		look("Locks", "locks", "not applied")
		look("Release…", "release", "Nobody is waiting")
		look("Runs", "runs", "succeeded", "failed")
		look("Stacks", "stacks", "An arrow leads", "terraform 1.")
		b.load(chromedp.Click(chromedp.CSS("svg a.locked rect")))
		b.awaitText("Depends on network", "Job ledger")
		b.inspect("stack")

		b.press("Overview")
		look("Freeze applies…", "freeze", "Running applies finish")
		b.fill("reason", "an incident")
		look("Freeze applies", "frozen", "No apply starts until you unfreeze", "Applies are frozen")
		look("Audit", "audit", "Applies are frozen", "No apply starts. an incident")
		wantNoText(t.T, b.text(), "until you unfreeze")
		look("Webhook deliveries", "deliveries", "202")
		look("Unfreeze", "unfrozen", "Applies can start again")
		wantNoText(t.T, b.text(), "Applies are frozen")

		b.expectError("/nowhere: ")
		if status := b.visit(root + "/nowhere"); status != http.StatusNotFound {
			t.Errorf("an unknown address gives %d", status)
		}
		b.inspect("not-found")
	})
}
