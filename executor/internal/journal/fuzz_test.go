package journal

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/sluice/sluice/internal/testing/fuzztest"
)

// sample is a journal without its checksums. Two of its steps are alike, and one does not pass the relay.
var sample = fmt.Sprintf(`{"version":%d,"run":"r","steps":[`, version) +
	`{"address":"a","action":"create","relayed":true,"like":0},{"address":"b","action":"create","relayed":true,"like":0},` +
	`{"address":"c","action":"delete","like":2},{"address":"c","action":"delete","deposed":"1","prior_id":"old","like":3}]}
{"event":{"kind":"apply_start","address":"a","action":"create"}}
{"event":{"kind":"apply_start","address":"b","action":"create"}}
{"call":{"number":1,"action":"create","fits":[0]}}
{"call":{"number":2,"action":"create","fits":[0]}}
{"answer":{"call":2,"new":{"id":"x"},"id":"x"}}
{"handed":2}
{"event":{"kind":"apply_complete","address":"a","action":"create","id":"x"}}
{"event":{"kind":"apply_start","address":"c","action":"delete","id":"old"}}
{"at":"2026-01-02T03:04:05Z"}
{"answer":{"call":1,"failed":true}}
{"lost":1}
{"event":{"kind":"apply_errored","address":"b","action":"create"}}
{"exited":true}
`

func withChecksums(records string) (lines []string) {
	for line := range strings.Lines(records) {
		line = strings.TrimSuffix(line, "\n")
		lines = append(lines, checksum([]byte(line))+" "+line+"\n")
	}
	return lines
}

// A torn or spoilt journal reads as the records before the damage, or is refused with the line of that.
func FuzzDamage(f *testing.F) {
	written := withChecksums(sample)
	fuzztest.Run(f, []string{strings.Join(written, ""), strings.Join(written[:6], "")}, func(t *testing.T, text string) {
		lines, intact := slices.Collect(strings.Lines(text)), 0
		for intact < min(len(lines), len(written)) && lines[intact] == written[intact] {
			intact++
		}
		if intact < len(lines) && slices.Contains(written, lines[intact]) {
			return // A checksum covers its line alone: no disk moves whole ones.
		}
		got, err := Parse([]byte(text))
		switch said := fmt.Sprint(err); {
		case !strings.Contains(text, "\n"):
			if !errors.Is(err, fs.ErrNotExist) {
				t.Fatalf("without a whole line: got %v", err)
			}
		case intact == 0 || len(lines) > intact+1:
			if !strings.HasSuffix(said, fmt.Sprint("damaged in line ", intact+1)) {
				t.Fatalf("line %d is damaged: got %v", intact+1, err)
			}
		default:
			want, wantErr := Parse([]byte(strings.Join(written[:intact], "")))
			if diff := cmp.Diff(want, got); err != nil || wantErr != nil || diff != "" {
				t.Fatalf("%v, %v; against the first %d lines:\n%s", err, wantErr, intact, diff)
			}
		}
	})
}

// Whatever whole records say, the account has every step and every answer once.
func FuzzRecords(f *testing.F) {
	lines := slices.Collect(strings.Lines(sample))
	fuzztest.Run(f, []string{sample, strings.Join(lines[:7], ""), strings.Join(lines[:9], "")}, func(t *testing.T, records string) {
		text := []byte(strings.Join(withChecksums(records), ""))
		account, err := Parse(text)
		if err != nil {
			if !errors.Is(err, fs.ErrNotExist) && !strings.Contains(err.Error(), "damaged in line") && !errors.Is(err, ErrNewer) {
				t.Fatal(err)
			}
			return
		}
		var first opening
		lines, answered := slices.Collect(strings.Lines(records)), map[int]bool{}
		must(t, json.Unmarshal([]byte(lines[0]), &first))
		for _, line := range lines[1:] {
			var r record
			if must(t, json.Unmarshal([]byte(line), &r)); r.Answer != nil && r.Call == nil {
				answered[r.Answer.Call] = true
			}
		}
		answers := len(account.Untied)
		for _, step := range account.Steps {
			if step.Answer != nil && step.Status == Finished {
				answers++
			}
		}
		if len(account.Steps) != len(first.Steps) || answers != len(answered) {
			t.Fatalf("got %d steps and %d answers, want %d and %d", len(account.Steps), answers, len(first.Steps), len(answered))
		}
	})
}
