package repair

import (
	tfjson "github.com/hashicorp/terraform-json"

	"github.com/sluice/sluice/executor/internal/statefile"
)

// holding tells apart the objects that a state has at one address.
type holding struct {
	// old was current when the apply began. It may be deposed by now.
	old *object
	// made is the create's.
	made *object
	// earlier were deposed before the apply.
	earlier []object
	// strange are not explained.
	strange []object
}

func (h *history) recognize(objects []object) holding {
	var held holding
	for _, o := range objects {
		switch {
		case o.Deposed == "":
		case h.isEarlier(o.Deposed) && h.isFormOf(o.Deposed, o):
			held.earlier = append(held.earlier, o)
		// The engine deposes before it reports the create's start, and under a random key.
		case !h.isEarlier(o.Deposed) && h.createsFirst() && held.old == nil && h.isFormOf("", o):
			held.old = &o
		default:
			held.strange = append(held.strange, o)
		}
	}
	current := pick(objects, "")
	if current == nil {
		return held
	}
	answered := alike(current.Attributes, left(h.create))
	switch {
	case answered && (held.old != nil || !h.isKnownForm("", *current) || h.passesForMade(*current)):
		held.made = current
	case held.old == nil && h.isKnownForm("", *current):
		held.old = current
	// The delete of a replacement cannot have altered an object that is current after the create began.
	case unanswered(h.create) && (held.old != nil || !h.mayBeRefreshed("", *current)):
		held.made = current
	case held.old == nil && h.isFormOf("", *current):
		held.old = current
	default:
		held.strange = append(held.strange, *current)
	}
	return held
}

func (h *history) createsFirst() bool { return h.create != nil && h.create.CreateFirst }

func (h *history) isEarlier(key string) bool {
	return pick(h.start[h.address], key) != nil || h.changes[key] != nil
}

// passesForMade decides about an object that is like both the old one and its
// replacement. It is the replacement if the repair would write just that.
func (h *history) passesForMade(o object) bool {
	return exactly(o, h.create.Answer) && (o.Status != statefile.Tainted || h.mustTaint()) && (!h.createsFirst() || deleted(h.changes[""]))
}

// isFormOf reports whether the object that began under a deposed key can have come to look like o.
func (h *history) isFormOf(key string, o object) bool {
	step := h.changes[key]
	altered := unanswered(step) && (step.Action == tfjson.ActionUpdate || step.Action == tfjson.ActionDelete && !deleted(step))
	return h.isKnownForm(key, o) || h.mayBeRefreshed(key, o) || altered && h.keepsStatus(key, o)
}

func (h *history) isKnownForm(key string, o object) bool {
	o.Deposed = key
	was := pick(h.start[h.address], key)
	if was != nil {
		if stored := pick(h.stored, key); unchanged(*was, o) || stored != nil && unchanged(*stored, o) {
			return true
		}
	}
	step := h.changes[key]
	return step != nil && step.Answer != nil && h.keepsStatus(key, o) &&
		(alike(o.Attributes, step.Answer.Prior) || alike(o.Attributes, step.Answer.New))
}

// mayBeRefreshed allows for a refresh or an import of which the journal has no copy.
func (h *history) mayBeRefreshed(key string, o object) bool {
	step := h.changes[key]
	if !h.blind || step != nil && step.Answer != nil || !h.keepsStatus(key, o) {
		return false
	}
	if was := pick(h.start[h.address], key); was != nil {
		return refreshOf(o, *was)
	}
	return step != nil
}

func (h *history) keepsStatus(key string, o object) bool {
	was := pick(h.start[h.address], key)
	return was == nil || was.Status == o.Status
}

// missing returns the objects that the apply began with, that a state lacks, and that no step can have removed.
func (h *history) missing(held holding) (lost []object) {
	for _, was := range h.start[h.address] {
		step := h.changes[was.Deposed]
		switch {
		case h.vacated, was.Deposed == "" && held.old != nil, pick(held.earlier, was.Deposed) != nil:
		// The engine reports nothing when it forgets an object.
		case step != nil && step.Action == tfjson.ActionForget:
		case began(step) && step.Action == tfjson.ActionDelete && !step.Failed:
		case was.Deposed == "" && began(h.create) && (!h.createsFirst() || step == nil):
		default:
			lost = append(lost, was)
		}
	}
	return lost
}

// mustTaint does not ask what the state says. The engine holds a new object as
// untainted while its provisioners run, and any other step's end can save that.
// Only the start of the replaced object's delete proves that they ended well.
func (h *history) mustTaint() bool {
	proven := h.createsFirst() && began(h.changes[""]) && !h.changes[""].Presumed
	return h.create.Failed || !h.create.Provisioned && !proven
}
