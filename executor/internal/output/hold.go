package output

import (
	"math"
	"regexp"
	"strings"
)

// Keys says whether the keys in addresses can be logged while a stream holds its output.
type Keys bool

// A key can be a secret of another state's, which is known once there is a plan.
const (
	NoKeys  Keys = false
	AnyKeys Keys = true
)

// maxHeld is more than the log would keep.
const maxHeld = 2 * (logHead + logTail)

// progressLine tells how far the engine is with one resource. Its groups are the address,
// the rest up to the object's id, and the time that has passed.
var progressLine = regexp.MustCompile(`^((?:[\w.\[\]-]|"(?:[^"\\]|\\.)*")+)((?: \([\w ]+\))?: ` +
	`(?:(?:Refreshing state|Preparing import|Reading|Creating|Modifying|Destroying|Importing|Still \w+|Provisioning with '[\w-]+')\.\.\.|\w+ complete after \w+))` +
	`(?: \[(?:\w+=.*?)?(?:, )?(\w+ elapsed)?\])?$`)

// hold keeps back what a command prints until the masker knows the secrets that it may have.
type hold struct {
	// holding is nil for a stream that holds nothing back.
	holding func() bool
	keys    Keys
	// uncut is set for a plan, all of which is logged.
	uncut       bool
	held        *clip
	sawProgress bool
	// only, if set, picks the held lines that are logged, and note follows them.
	only func(line string) bool
	note string
}

// Hold keeps the stream's lines back until Close. Only those that tell of progress are logged at once, without the objects' ids.
func (s *Stream) Hold(keys Keys) { s.HoldOnce(keys, func() bool { return true }) }

// HoldOnce is Hold from the first line at which begun reports true.
func (s *Stream) HoldOnce(keys Keys, begun func() bool) { s.keys, s.holding = keys, begun }

// Holds reports whether any line has been kept back.
func (s *Stream) Holds() bool { return s.held != nil }

// SawProgress reports whether the engine has told of its work on any resource.
func (s *Stream) SawProgress() bool { return s.sawProgress }

// Withhold has Close drop the held lines, but for those that keep picks.
func (s *Stream) Withhold(keep func(line string) bool) { s.only = keep }

// Note has Close end the stream with a line of Sluice's own.
func (s *Stream) Note(line string) { s.note = line }

func (s *Stream) take(line string) {
	progress := progressLine.FindStringSubmatch(line)
	s.sawProgress = s.sawProgress || progress != nil
	switch {
	case s.holding == nil || s.held == nil && !s.holding(), line == "Interrupt received.", line == DumpMark:
		s.emit(line)
	case progress != nil && (s.keys == AnyKeys || !strings.Contains(progress[1], `"`)):
		if line = progress[1] + progress[2]; progress[3] != "" {
			line += " [" + progress[3] + "]"
		}
		s.emit(line)
	default:
		if s.held == nil {
			s.held = newClip(maxHeld)
			if s.uncut {
				s.held.headRoom = math.MaxInt
			}
		}
		s.held.add(line + "\n")
	}
}

func (s *Stream) release() {
	held := s.held
	s.holding, s.held = nil, nil
	if held != nil {
		for line := range strings.Lines(held.String()) {
			if line = strings.TrimSuffix(line, "\n"); s.only == nil || s.only(line) {
				s.emit(line)
			}
		}
	}
	if s.note != "" {
		s.endParagraph()
		s.pass(s.log.Clean(s.note))
		s.note = ""
	}
}
