package repair

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"slices"
	"strings"

	tfjson "github.com/hashicorp/terraform-json"

	"github.com/sluice/sluice/executor/internal/journal"
	"github.com/sluice/sluice/executor/internal/statefile"
	"github.com/sluice/sluice/internal/stack"
)

// keyedProvider matches an instance of an OpenTofu provider with for_each.
var keyedProvider = regexp.MustCompile(`provider\["[^"]+"\]\.[^\[]+\[`)

// mender writes steps into a state, and notes which it lacked.
type mender struct {
	// untouched is set if the state is known to have nothing of this apply.
	untouched bool
	restored  map[*journal.Step]bool
	tainted   []string
}

// mend returns the objects that an address must have.
func (m *mender) mend(h *history, objects []object) []object {
	held := h.recognize(objects)
	mended := held.strange // The state was explained, so these are moves that no step tells of.
	for _, o := range held.earlier {
		if kept := m.change(h, o.Deposed, &o); kept != nil {
			mended = append(mended, *kept)
		}
	}
	old, made := held.old, held.made
	if m.untouched || !h.mayBeItsReplacement(old) {
		old = m.change(h, "", old)
	}
	switch {
	case made == nil && left(h.create) != nil:
		made = h.created(held.old)
		m.restored[h.create] = true
		if old != nil && !h.createsFirst() {
			old = nil // The create's start proves the delete, even if that has no answer tied to it.
		} else if old != nil && old.Deposed == "" {
			old.Deposed = h.deposedKey()
		}
	case made == nil && old != nil && old.Deposed != "" && h.create.Failed && h.create.Answer != nil:
		old.Deposed = "" // As the engine does when the replacement has left nothing.
		m.restored[h.create] = true
	}
	if made != nil && made.Status != statefile.Tainted && h.mustTaint() {
		made.Status = statefile.Tainted
		m.tainted = append(m.tainted, h.create.Address)
	}
	for _, o := range []*object{made, old} {
		if o != nil {
			mended = append(mended, *o)
		}
	}
	return mended
}

// change returns what an update or a delete leaves of the object that began under a deposed key.
func (m *mender) change(h *history, key string, o *object) *object {
	step := h.changes[key]
	switch {
	case deleted(step) && o != nil:
		m.restored[step] = true
		return nil
	case left(step) == nil:
		return o
	case o == nil && step.Action != tfjson.ActionUpdate:
		return nil
	case o == nil: // It was imported.
		o = new(h.blank(step))
		o.Dependencies = step.Dependencies
	// Where the step changed only an order, or null to empty, being alike says nothing.
	case exactly(*o, step.Answer), alike(o.Attributes, step.Answer.New) && !h.resemblesStart(key, *o):
		return o
	}
	m.restored[step] = true
	return answered(*o, step)
}

func (h *history) resemblesStart(key string, o object) bool {
	o.Deposed = key
	return alike(o.Attributes, h.changes[key].Answer.Prior) ||
		slices.ContainsFunc(slices.Concat(h.start[h.address], h.stored), func(was object) bool { return unchanged(was, o) })
}

// mayBeItsReplacement reports whether what looks like the old object can be a
// new one with the same values. It is then left for the next refresh to judge.
func (h *history) mayBeItsReplacement(old *object) bool {
	if old == nil || old.Deposed != "" || !unanswered(h.create) {
		return false
	}
	if step := h.changes[""]; step != nil && step.Answer != nil {
		return slices.ContainsFunc(h.Untied, func(u journal.Untied) bool {
			return u.Action == tfjson.ActionCreate && u.Type == step.Type && alike(u.Answer.New, old.Attributes)
		})
	}
	return h.create.Status != journal.Finished || !slices.ContainsFunc(h.create.Orphan.Values, func(s stack.Setting) bool {
		return s.Name == "id" && s.Value != idOf(*old)
	})
}

func (h *history) created(replaced *object) *object {
	o := h.blank(h.create)
	o.Dependencies, o.CreateBeforeDestroy = h.create.Dependencies, h.create.CreateFirst
	if replaced != nil && o.Provider == "" {
		o.Resource, o.Provider = replaced.Resource, replaced.Provider
	}
	return answered(o, h.create)
}

// deposedKey is the same in every recovery of a run.
func (h *history) deposedKey() string {
	for n := 0; ; n++ {
		sum := sha256.Sum256(fmt.Appendf(nil, "%s\n%s\n%d", h.Run, h.address, n))
		if key := fmt.Sprintf("%x", sum[:4]); !h.isEarlier(key) {
			return key
		}
	}
}

// blank returns an object with nothing but a step's place.
func (s *timeline) blank(step *journal.Step) object {
	o := object{Resource: statefile.Resource{Module: step.Module, Mode: statefile.Managed, Type: step.Type, Name: step.Name, Provider: step.Provider}}
	if keyedProvider.MatchString(step.Provider) {
		o.Provider, o.Resource.Provider = step.Provider, ""
	}
	if !present(step.IndexKey) {
		return o
	}
	o.Key = step.IndexKey
	if strings.HasPrefix(s.EngineVersion, "0.13.") {
		if o.Resource.Each = "list"; o.Key[0] == '"' {
			o.Resource.Each = "map"
		}
	}
	return o
}

func answered(o object, step *journal.Step) *object {
	answer := step.Answer
	o.Attributes, o.FlatAttributes, o.Private, o.SchemaVersion = answer.New, nil, answer.Private, uint64(answer.SchemaVersion)
	o.Identity, o.IdentitySchemaVersion = nil, 0
	if present(answer.Identity) {
		o.Identity, o.IdentitySchemaVersion = answer.Identity, uint64(answer.IdentitySchemaVersion)
	}
	if present(step.SensitiveAttributes) && step.Action != tfjson.ActionDelete {
		o.SensitiveAttributes = step.SensitiveAttributes
	}
	return &o
}
