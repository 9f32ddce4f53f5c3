package planfile

import (
	"strings"
	"testing"
)

func TestPrintedLeavesOutOnlyWhatVaries(t *testing.T) {
	printed := func(text string) *Printed {
		var p Printed
		for line := range strings.SplitSeq(text, "\n") {
			p.Add(line)
		}
		return &p
	}
	const plan = "10:00:01.123 STDOUT terraform: a.b: Refreshing state... [id=1]\nbuilt in 3s\n10:00:02.123 STDOUT terraform:   ~ wait = \"after 5s\"\nPlan: 0 to add"
	digest := printed(plan).Digest(nil, "one")
	if printed(strings.NewReplacer("10:00", "11:30", "id=1", "id=2", "3s", "1m2s").Replace(plan)).Digest(nil, "two") != digest {
		t.Error("an equal plan has another digest")
	}
	if printed(strings.Replace(plan, "5s", "6s", 1)).Digest(nil, "one") == digest || printed("ok").Digest(nil, "one") == printed("ok").Digest(nil, "two") {
		t.Error("another plan has the same digest")
	}
	for text, want := range map[string]bool{"": true, "No changes. All is well.": false, "No changes.\n" + plan: true, `  + a = "No changes."`: true} {
		if printed(text).Changes() != want {
			t.Errorf("%q: changes is not %v", text, want)
		}
	}
}
