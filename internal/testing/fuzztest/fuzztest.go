// Package fuzztest makes fuzz targets do real work under "go test", which by itself only replays their seeds.
package fuzztest

import (
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const mutations = 400

// Run checks the seeds, and mutations of them that are the same in every run.
// Under -fuzz, Go's fuzzer goes on from those.
func Run(f *testing.F, seeds []string, check func(t *testing.T, input string)) {
	for _, input := range slices.Concat(seeds, mutate(seeds)) {
		f.Add(input)
	}
	f.Fuzz(func(t *testing.T, input string) {
		returned := false
		defer func() {
			if t.Failed() || !returned {
				t.Logf("the input was %q", input)
			}
		}()
		check(t, input)
		returned = true
	})
}

// piece is a word or any other character. Edits of whole pieces get past a parser's first checks more often than those of bytes.
var piece = regexp.MustCompile(`(?s)\w+|.`)

// awkward pieces mean something in YAML, JSON, HCL, a shell or a path, or are at the edge of a type.
var awkward = []string{
	"", " ", "\t", "\n", "\r\n", "\x00", "\xff", "\ufeff", "\u00a0", "\u2028", "e\u0301", "😀",
	`"`, "'", "`", `\`, "#", ":", ",", "-", "*", "**", "&a ", "*a", "!", "|", "?", "[", "]", "{", "}", "[]", "{}", "${", "/", "..", "../",
	"null", "true", "0", "-1", "1.10", "1e999", "4294967296", "99999999999999999999",
}

type mutator struct {
	*rand.Rand
	seeds [][]string
}

func mutate(seeds []string) []string {
	m := mutator{Rand: rand.New(rand.NewPCG(1, 2))}
	for _, seed := range seeds {
		m.seeds = append(m.seeds, piece.FindAllString(seed, -1))
	}
	inputs := make([]string, mutations)
	for i := range inputs {
		pieces := slices.Clone(m.seeds[i%len(seeds)])
		for edits := 1 + m.IntN(2); edits > 0; edits-- {
			pieces = m.edit(pieces)
		}
		inputs[i] = strings.Join(pieces, "")
	}
	return inputs
}

func (m mutator) edit(pieces []string) []string {
	if len(pieces) == 0 {
		return []string{pick(m, awkward)}
	}
	from, to := m.span(pieces)
	switch donor := pick(m, m.seeds); m.IntN(8) {
	case 0:
		return pieces[:from]
	case 1:
		return slices.Delete(pieces, from, to)
	case 2:
		return slices.Concat(pieces[:to], pieces[from:])
	case 3:
		start, end := m.span(donor)
		return slices.Replace(pieces, from, to, donor[start:end]...)
	case 4:
		return slices.Insert(pieces, from, pick(m, awkward))
	case 5:
		pieces[from] = pick(m, awkward)
	default:
		if flipped := []byte(pieces[from]); len(flipped) > 0 {
			flipped[m.IntN(len(flipped))] ^= 1 << m.IntN(8)
			pieces[from] = string(flipped)
		}
	}
	return pieces
}

// span favours short ones.
func (m mutator) span(pieces []string) (from, to int) {
	from = m.IntN(max(len(pieces), 1))
	return from, min(from+1+m.IntN(1<<m.IntN(6)), len(pieces))
}

func pick[T any](m mutator, among []T) T { return among[m.IntN(len(among))] }
