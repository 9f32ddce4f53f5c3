package decide

import (
	"strings"
	"testing"
)

func TestWordsAboutSeveralStacksSayEach(t *testing.T) {
	story(t, func(w *world) {
		p := w.open(map[string]int{"a": 1, "b": 1})
		w.settle()
		w.say(p, "author", "apply", "**Did not apply** `a` and `b`: each needs an approval")
		w.say(p, "author", "apply -p a", "**Did not apply** `a`: it needs an approval")
		w.say(p, "author", "unlock", "**Unlocked** `a` and `b`: each one's plan is dropped")
	})
}

func TestAdviceToEditSluiceYAMLWarnsThatItHidesAtlantisYAML(t *testing.T) {
	for _, translated := range []bool{false, true} {
		story(t, func(w *world) {
			w.policy.Translated = translated
			p := w.ready(1)
			for body, advises := range map[string]bool{"plan -p a --jobs": true, "plan -p a": false} {
				w.say(p, "author", body, "`a`")
				if got := strings.Contains(lastReply(p), "sluice migrate --write"); got != (translated && advises) {
					t.Errorf("with atlantis.yaml %t, the reply to %q is %q", translated, body, lastReply(p))
				}
			}
		})
	}
}

func TestAnAppliedStackThatWaitsAgainShowsNoChangesToCome(t *testing.T) {
	story(t, func(w *world) {
		w.dependsOn = map[string][]string{"b": {"a"}}
		p := w.openApproved("a", "b")
		w.say(p, "reviewer", "apply", "**Applied** `a`")
		w.comment(p, "reviewer", "apply")
		w.settle()
		w.wantComment(p, "`b` | applied")
		w.comment(p, "author", "plan -p a")
		w.hear()
		w.wantComment(p, "`b` | waiting |  |  |  |")
	})
}
