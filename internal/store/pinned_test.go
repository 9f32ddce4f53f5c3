package store

import (
	"reflect"
	"regexp"
	"testing"

	"github.com/sluice/sluice/internal/testing/golden"
)

// Both stores keep, as JSON, the records that a transaction takes. A renamed key would be read as empty.
func TestRecordsArePinned(t *testing.T) {
	var lines []string
	writes := regexp.MustCompile(`^(Put|Add|Enqueue)`)
	for method := range reflect.TypeFor[Tx]().Methods() {
		for record := range method.Type.Ins() {
			for record.Kind() == reflect.Pointer || record.Kind() == reflect.Slice {
				record = record.Elem()
			}
			if writes.MatchString(method.Name) && record.Kind() == reflect.Struct {
				lines = append(lines, golden.Shape{Tag: "json"}.Keys(record.Name(), record)...)
			}
		}
	}
	golden.Pin(t, "records", lines)
}
