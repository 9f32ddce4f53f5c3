package stack

// Snapshot is what a state says of itself. Its zero value is a state that has never been written.
type Snapshot struct {
	// Lineage is chosen at a state's first write. A copy of a state has its original's.
	Lineage string `json:"lineage,omitempty"`
	// Serial rises with every write.
	Serial uint64 `json:"serial,omitempty"`
	// Digest is of the addresses and ids of the managed objects, and so the same whichever code reads the state.
	Digest string `json:"digest,omitempty"`
}
