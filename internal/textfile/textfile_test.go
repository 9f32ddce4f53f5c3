package textfile

import "testing"

func TestDecode(t *testing.T) {
	for name, raw := range map[string]string{
		"clean":    "é: 1\n",
		"BOM":      "\ufeffé: 1\n",
		"CRLF":     "é: 1\r\n",
		"CR":       "é: 1\r",
		"UTF-16LE": "\xff\xfe\xe9\x00:\x00 \x001\x00\r\x00\n\x00",
		"UTF-16BE": "\xfe\xff\x00\xe9\x00:\x00 \x001\x00\n",
	} {
		if got, err := Decode([]byte(raw)); err != nil || string(got) != "é: 1\n" {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
	for name, raw := range map[string]string{
		"Latin-1": "\xe9: 1", "UTF-16 with no mark": "a\x00:\x00", "UTF-16 and a one-byte line end": "\xff\xfea\x00\n", "UTF-32": "\xff\xfe\x00\x00a\x00\x00\x00",
	} {
		if got, err := Decode([]byte(raw)); err == nil {
			t.Errorf("%s: read as %q", name, got)
		}
	}
}
