package config

import (
	"slices"

	"github.com/goccy/go-yaml/token"
)

// Limits that keep a small file from taking all of the server's memory.
const (
	maxNesting = 200
	// The parser's time grows with the square of a map's keys.
	maxKeys = 10_000
	// For each empty value the parser moves the tokens after it. Above alwaysEmpty
	// of them, a file may have as many as maxMoves pays for.
	alwaysEmpty = 1_000
	maxMoves    = 1_000_000_000
	// maxExpanded is in bytes, of which each value takes valueSize besides its text.
	maxExpanded = 16 << 20
	valueSize   = 16
)

func expandsTooFar(line int) *Error {
	return errorAt(line, "aliases expand to too many values, above %d MiB in all; use fewer of them, or smaller anchors", maxExpanded>>20)
}

func checkNesting(tokens token.Tokens) *Error {
	var brackets, dashes int
	for _, t := range tokens {
		switch t.Type {
		case token.SequenceStartType, token.MappingStartType:
			brackets++
		case token.SequenceEndType, token.MappingEndType:
			brackets--
		case token.SequenceEntryType:
			if t.Prev == nil || t.Prev.Position.Line != t.Position.Line {
				dashes = 0
			}
			dashes++
		default:
		}
		if brackets+dashes > maxNesting {
			return errorAt(t.Position.Line, "values are nested too deeply, beyond %d levels", maxNesting)
		}
	}
	return nil
}

// checkKeyCount counts the keys that stand below each other.
func checkKeyCount(tokens token.Tokens) *Error {
	type block struct{ column, keys int }
	var open []block
	closeBeyond := func(column int) {
		for len(open) > 0 && open[len(open)-1].column > column {
			open = open[:len(open)-1]
		}
	}
	var start *token.Position
	counted, brackets := 0, 0
	for _, t := range tokens {
		switch {
		case t.Type == token.SequenceStartType || t.Type == token.MappingStartType:
			brackets++
		case t.Type == token.SequenceEndType || t.Type == token.MappingEndType:
			brackets--
		case brackets > 0:
		case t.Type == token.SequenceEntryType:
			closeBeyond(t.Position.Column)
		case start == nil || start.Line != t.Position.Line:
			start = t.Position
		case t.Type == token.MappingValueType && counted != start.Line:
			if closeBeyond(start.Column); len(open) == 0 || open[len(open)-1].column < start.Column {
				open = append(open, block{column: start.Column})
			}
			counted = start.Line
			if open[len(open)-1].keys++; open[len(open)-1].keys > maxKeys {
				return errorAt(start.Line, "a map has more than %d keys", maxKeys)
			}
		}
	}
	return nil
}

// checkEmptyCount counts the keys and dashes that have no value.
func checkEmptyCount(tokens token.Tokens) *Error {
	tokens = slices.DeleteFunc(slices.Clone(tokens), func(t *token.Token) bool { return t.Type == token.CommentType })
	type bracket struct{ isMap, hasColon bool }
	var open []bracket
	var key *token.Position
	count, limit := 0, max(alwaysEmpty, maxMoves/max(len(tokens), 1))
	for i := 0; i+1 < len(tokens); i++ {
		t, next := tokens[i], tokens[i+1]
		if t.Type != token.SequenceEntryType && (key == nil || key.Line != t.Position.Line) {
			key = t.Position
		}
		below, inner, empty := next.Position.Line > t.Position.Line, len(open)-1, false
		switch {
		case t.Type == token.SequenceStartType || t.Type == token.MappingStartType:
			open = append(open, bracket{isMap: t.Type == token.MappingStartType})
		case t.Type == token.MappingKeyType: // Too rare to look for its value.
			empty = true
		case t.Type == token.SequenceEntryType:
			empty = below && next.Position.Column <= t.Position.Column
		case inner < 0:
			// A key's list may stand in the key's own column.
			empty = t.Type == token.MappingValueType && below &&
				(next.Position.Column < key.Column || next.Position.Column == key.Column && next.Type != token.SequenceEntryType)
		case t.Type == token.MappingValueType:
			open[inner].hasColon, empty = true, endsEntry(next)
		case endsEntry(t):
			empty = open[inner].isMap && !open[inner].hasColon && tokens[i-1].Type != token.MappingStartType && tokens[i-1].Type != token.CollectEntryType
			if open[inner].hasColon = false; t.Type != token.CollectEntryType {
				open = open[:inner]
			}
		}
		if empty {
			if count++; count > limit {
				return errorAt(t.Position.Line, "too many values are left empty for a file this long; remove them, or write null")
			}
		}
	}
	return nil
}

func endsEntry(t *token.Token) bool {
	return t.Type == token.CollectEntryType || t.Type == token.MappingEndType || t.Type == token.SequenceEndType
}
