package config

import (
	"reflect"
	"strings"
)

// CommaList is a flag's values with commas between them, which a file may also give as a list.
type CommaList string

// Values leaves out the empty ones.
func (l CommaList) Values() (values []string) {
	for value := range strings.SplitSeq(string(l), ",") {
		if value = strings.TrimSpace(value); value != "" {
			values = append(values, value)
		}
	}
	return values
}

func decodeCommaList(n *node, key string, into reflect.Value) *Error {
	var values []string
	for _, item := range n.items {
		if !item.isScalar() {
			return errorAt(n.line, `each entry of %s must be a single value; put one that starts with "!" or "*" in quotes`, key)
		}
		values = append(values, item.text)
	}
	into.SetString(strings.Join(values, ","))
	return nil
}
