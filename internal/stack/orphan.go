package stack

// Doubt is why an object may exist that the state does not know.
type Doubt string

// The doubts.
const (
	// InFlight is a create that got no answer. Nobody can know whether it took effect.
	InFlight Doubt = "in-flight"
	// Unrecorded is a create that finished, but of which the state cannot be given more than its id.
	Unrecorded Doubt = "unrecorded"
	// Ambiguous is a create that finished, and fits more than one address, or none.
	Ambiguous Doubt = "ambiguous"
)

// Orphan is an object that may exist although the state lacks it. Its text is
// masked, and it has no sensitive value.
type Orphan struct {
	// Addresses has one entry, unless the object is Ambiguous.
	Addresses []string `json:"addresses"`
	Type      string   `json:"type"`
	Doubt     Doubt    `json:"doubt"`
	// Values are a few by which to find it, spelled as in HCL.
	Values []Setting `json:"values,omitempty"`
	// Import is an import block for it, with a placeholder for what is not known.
	Import string `json:"import"`
}
