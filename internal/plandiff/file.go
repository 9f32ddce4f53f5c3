package plandiff

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
)

const (
	formatVersion = 1
	maxPageBytes  = 512 << 10
	maxRecord     = 16 << 20
)

// A file is a line with the header, then a line for each change: its action,
// its quoted address and its JSON, between tabs. So a filter decodes only a page.
type header struct {
	Version  int  `json:"version"`
	Unmarked bool `json:"unmarked,omitempty"`
}

func write(to io.Writer, unmarked bool, changes []Change) error {
	out := bufio.NewWriter(to) // It keeps an error for Flush.
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(header{Version: formatVersion, Unmarked: unmarked})
	for _, change := range changes {
		fmt.Fprintf(out, "%s\t%q\t", change.Action, change.Address)
		err = errors.Join(err, encoder.Encode(change))
	}
	return errors.Join(err, out.Flush())
}

// Read returns a page of what Write wrote, masked once more. The filter's Limit must be set.
func Read(from io.Reader, filter Filter, mask func(string) string) (Page, error) {
	lines := bufio.NewScanner(from)
	lines.Buffer(make([]byte, 64<<10), maxRecord)
	lines.Scan()
	var head header
	if err := errors.Join(lines.Err(), json.Unmarshal(lines.Bytes(), &head)); err != nil {
		return Page{}, err
	}
	if head.Version > formatVersion {
		return Page{}, fmt.Errorf("it has format %d, from a newer Sluice", head.Version)
	}
	page := Page{Actions: map[string]int{}, Resources: []Change{}, Unmarked: head.Unmarked}
	search, room := strings.ToLower(filter.Search), maxPageBytes
	for lines.Scan() {
		action, rest, _ := bytes.Cut(lines.Bytes(), []byte("\t"))
		quoted, record, _ := bytes.Cut(rest, []byte("\t"))
		page.Actions[string(action)]++
		if filter.Action != "" && filter.Action != string(action) {
			continue
		}
		if search != "" {
			// A search of what is not masked would give a secret away letter by letter.
			if address, _ := strconv.Unquote(string(quoted)); !strings.Contains(strings.ToLower(mask(address)), search) {
				continue
			}
		}
		switch page.Matching++; {
		case page.Matching <= filter.Offset:
		case len(page.Resources) == filter.Limit || room <= 0:
			page.Next = filter.Offset + len(page.Resources)
		default:
			var change Change
			if err := json.Unmarshal(record, &change); err != nil {
				return Page{}, err
			}
			change.prepare(mask)
			page.Resources, room = append(page.Resources, change), room-len(record)
		}
	}
	return page, lines.Err()
}

func (c *Change) prepare(mask func(string) string) {
	c.Address, c.Module, c.MovedFrom = mask(c.Address), mask(c.Module), mask(c.MovedFrom)
	for i := range c.Attributes {
		a := &c.Attributes[i]
		show := func(text string) string {
			masked := mask(text)
			if len(text) <= maxShown {
				return masked
			}
			a.Cut = true
			return clip(masked, max(0, len(masked)-(len(text)-maxShown))) + "…"
		}
		a.Path, a.Before, a.After = show(a.Path), show(a.Before), show(a.After)
		for j := range a.Lines {
			a.Lines[j].Text = show(a.Lines[j].Text)
		}
	}
}
