package logview

import (
	"io"
	"math"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/secret"
)

const token = "the-server's-token-which-is-longer-than-one-step-of-a-search-for-a-cut"

var masker = new(secret.Masker).With(token, "a-webhook-secret", "an-api-token")

func logOf(text string, complete bool) Log {
	return Log{File: strings.NewReader(text), Size: int64(len(text)), Complete: complete, Masker: masker}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestChunksAreWholeLinesAndFitForDisplay(t *testing.T) {
	const text = "one " + token + "\n\x1b[31mred\x1b[0m\x1b]0;title\a\x00\r\u202e\t<b>\xff\nan-api\x1b[m-token\nunfinished an-api-"
	const shown = "red\t<b>\ufffd\n***\n"
	for offset, want := range map[int64]string{0: "one ***\n" + shown, 6: shown, -22: "", 999: ""} {
		if got := must(logOf(text, false).From(offset)).Text; got != want {
			t.Errorf("from %d: %q, want %q", offset, got, want)
		}
	}
	next := must(logOf(text, false).From(0)).Next
	if got := must(logOf(text+"token", true).From(next)); got.Text != "unfinished ***\n" || got.Next != got.Size {
		t.Errorf("the rest is %+v", got)
	}
}

func TestChunksJoinUpInBothDirections(t *testing.T) {
	var text strings.Builder
	for i := range 900 {
		text.WriteString(strings.Repeat("x", i) + "\n")
	}
	text.WriteString(strings.Repeat("y", 5*chunkBytes) + "\nlast\n")
	log := logOf(text.String(), true)
	var forward, backward string
	for chunk := (Chunk{}); chunk.Next < log.Size; forward += chunk.Text {
		chunk = must(log.From(chunk.Next))
	}
	for chunk := (Chunk{Offset: math.MaxInt64}); chunk.Offset > 0; backward = chunk.Text + backward {
		chunk = must(log.Before(chunk.Offset))
	}
	want := text.String()[:900*901/2+maxLine] + " … [a line of 327681 bytes; the download has all of it]\nlast\n"
	if forward != want || backward != want {
		t.Errorf("%d bytes forward and %d backward, want %d", len(forward), len(backward), len(want))
	}
}

func TestAHugeLineSplitsNoSecret(t *testing.T) {
	for _, cut := range []int{maxLine, chunkBytes, chunkBytes + margin} {
		before, after := strings.Repeat("x", cut-len(token)+2), strings.Repeat("x", 4*chunkBytes)
		var copied strings.Builder
		if err := Copy(&copied, strings.NewReader(before+token+after), masker); err != nil || copied.String() != before+"***"+after {
			t.Errorf("a secret across %d was not masked in the copy: %v", cut, err)
		}
		if shown := must(logOf(before+token+after, true).From(0)).Text; strings.Contains(shown, "xthe") {
			t.Errorf("a secret across %d is shown in part", cut)
		}
	}
}

func TestSearch(t *testing.T) {
	log := logOf("first\nan \x1b[1mErr\x1b[mor: "+token+"\n"+strings.Repeat("again\n", maxMatches+1), true)
	if matches, more, err := log.Search(t.Context(), "ERROR"); err != nil || more || len(matches) != 1 || matches[0] != (Match{6, "an Error: ***"}) {
		t.Errorf("%+v, %t, %v", matches, more, err)
	}
	if matches, _, _ := log.Search(t.Context(), token[:12]); len(matches) > 0 {
		t.Errorf("a search gives a secret away: %+v", matches)
	}
	if matches, more, _ := log.Search(t.Context(), "again"); len(matches) != maxMatches || !more {
		t.Errorf("%d matches, more: %t", len(matches), more)
	}
}

func BenchmarkLogOf100MB(b *testing.B) {
	const line = "      + Attribute_Name = \"a value of a usual length\"\n"
	text := strings.Repeat(line, 100_000_000/len(line))
	log := logOf(text, true)
	b.Run("end", func(b *testing.B) {
		for b.Loop() {
			must(log.Before(log.Size))
		}
	})
	b.Run("search", func(b *testing.B) {
		for b.Loop() {
			if _, _, err := log.Search(b.Context(), "absent"); err != nil {
				b.Fatal(err)
			}
		}
	})
	b.Run("download", func(b *testing.B) {
		for b.Loop() {
			if err := Copy(io.Discard, strings.NewReader(text), masker); err != nil {
				b.Fatal(err)
			}
		}
	})
}
