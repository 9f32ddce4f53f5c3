package discover

import (
	"path"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/repo/config"
	"github.com/sluice/sluice/internal/stack"
)

// connect fills in s.Reads. It needs the State of every stack.
func (b *builder) connect(s *Stack, reads []upstream) {
	doubts := map[string]string{}
	for _, read := range reads {
		id, known := b.stateOf(read)
		if !known {
			doubts[read.where] = "cannot be worked out; name the stack that writes it under depends_on"
			continue
		}
		if !b.written[id] {
			var inDoubt bool
			if id, inDoubt = b.likelyState(s, read, id); inDoubt {
				doubts[read.where] = "matches no stack, but may be that of one whose backend is incomplete; give that stack backend_config or backend_config_files"
			}
		}
		if id != s.State {
			s.Reads = append(s.Reads, id)
		}
	}
	// Each entry of depends_on can answer for one block, but there is no telling which.
	if s.ReadsUnknownState = len(doubts) > len(s.DependsOn); s.ReadsUnknownState {
		for where, doubt := range doubts {
			s.Warnings = append(s.Warnings, where+" "+doubt+" in "+config.Filename)
		}
	}
	slices.Sort(s.Reads)
	s.Reads = slices.Compact(s.Reads)
}

// incompleteBackend is a stack's remote backend that gets more settings from elsewhere.
type incompleteBackend struct {
	stack *Stack
	known stack.Backend
}

// family is the same for types of backend that reach the same states.
func (b *settings) family() string {
	if b.Type == "cloud" {
		return "remote"
	}
	return b.Type
}

// likelyState looks for the writer of a state that no stack is known to write.
// Failing that it gives id, and whether some stack could still be the writer.
func (b *builder) likelyState(reader *Stack, read upstream, id stack.StateID) (_ stack.StateID, inDoubt bool) {
	var found []stack.StateID
	if read.onAnyHost {
		_, workspace, _ := strings.Cut(string(id), "/")
		for state := range b.written {
			if host, rest, _ := strings.Cut(string(state), "/"); rest == workspace && strings.HasPrefix(host, "remote ") {
				found = append(found, state)
			}
		}
	}
	for _, other := range b.incomplete[read.backend.family()] {
		if other.stack != reader {
			inDoubt = true
			if other.pointsTo(b.repoName, read.backend, id) {
				found = append(found, other.stack.State)
			}
		}
	}
	if len(found) == 1 {
		return found[0], false
	}
	return id, inDoubt || len(found) > 1
}

// pointsTo reports whether the known settings agree with those that a block
// reads, and take some part in locating its state, as a region does not.
func (w incompleteBackend) pointsTo(repoName string, read *settings, id stack.StateID) bool {
	// Most backends are ruled out here, which costs no allocation.
	if key := w.known.Get("key"); len(w.known.Settings) == 0 || key != "" && !strings.HasSuffix(stack.Backend(*read).Get("key"), key) {
		return false
	}
	completed := &settings{Type: read.Type, Settings: slices.Concat(read.Settings, w.known.Settings)}
	if state, _ := completed.identify(repoName, w.stack.Definition); state != id {
		return false
	}
	for i := len(read.Settings); i < len(completed.Settings); i++ {
		completed.Settings[i].Value = wildcard
	}
	_, locatedWithout := completed.identify(repoName, w.stack.Definition)
	return !locatedWithout
}

func (b *builder) stateOf(read upstream) (stack.StateID, bool) {
	if read.backend == nil {
		return "", false
	}
	if !stack.Backend(*read.backend).Local() {
		return read.backend.identify(b.repoName, stack.Definition{Workspace: read.workspace})
	}
	file, known := read.backend.localFile(read.home, read.workspace)
	if !known {
		return "", false
	}
	if id, ok := b.localStates[file]; ok {
		return id, true
	}
	writer := stack.Definition{Dir: path.Dir(file), Workspace: stack.DefaultWorkspace}
	if parent := path.Dir(writer.Dir); path.Base(parent) == localWorkspacesDir {
		writer.Dir, writer.Workspace = path.Dir(parent), path.Base(writer.Dir)
	}
	writer.Dir = b.tree.actualDir(writer.Dir)
	if there := b.layout.In(writer.Dir); len(there) == 1 && there[0].Workspace == writer.Workspace {
		return there[0].State, true
	}
	return stack.Identify(b.repoName, writer, stack.Backend{}), true
}
