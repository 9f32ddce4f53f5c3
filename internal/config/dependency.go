package config

// Dependency is an entry of depends_on.
type Dependency struct {
	// Pattern is a stack's name or directory, or a glob, with placeholders expanded.
	Pattern string
	Line    int
}
