package testtools

import (
	"strings"

	"golang.org/x/text/encoding/unicode"
)

// SavedForms returns a text as editors and shells save it, by the name of each form.
func SavedForms(text string) map[string]string {
	text = strings.TrimSuffix(text, "\n")
	windows := strings.ReplaceAll(text+"\n", "\n", "\r\n")
	utf16 := func(order unicode.Endianness) string {
		encoded, _ := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(windows) // It encodes any text.
		return encoded
	}
	return map[string]string{
		"no line end": text, "one line end": text + "\n", "empty lines": text + "\n\n\n",
		"BOM": "\ufeff" + text + "\n", "CRLF": windows, "BOM and CRLF": "\ufeff" + windows,
		"UTF-16LE": utf16(unicode.LittleEndian), "UTF-16BE": utf16(unicode.BigEndian),
	}
}
