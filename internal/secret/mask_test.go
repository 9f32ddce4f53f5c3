package secret

import (
	"encoding/base64"
	"strings"
	"testing"
)

func TestMask(t *testing.T) {
	const key = "-----BEGIN KEY-----\r\nMIIEvQIBADAN\r\n}\r\n-----END KEY-----\n"
	tests := []struct {
		name             string
		values, patterns []string
		text, want       string
	}{
		{"every place", []string{"hunter2"}, nil, "hunter2 and hunter2", "*** and ***"},
		{"blank values", []string{"", " \n"}, nil, "a b", "a b"},
		{"overlapping values", []string{"abcdef", "defghi"}, nil, "<abcdefghi>", "<***>"},
		{"value that overlaps itself", []string{"abab"}, nil, "<ababab>", "<***>"},
		{"value read with its newline", []string{"hunter2\n"}, nil, "is hunter2.", "is ***."},
		{"indented lines", []string{key}, nil, "  MIIEvQIBADAN\n}\n", "  ***\n}\n"},
		{"only short lines", []string{"ab\ncd"}, nil, " ab\n cd", " ***\n ***"},
		{"JSON", []string{`a"b<c\d`}, nil, `"a\"b\u003cc\\d" "a\"b<c\\d"`, `"***" "***"`},
		{"HCL", []string{"pa${ss}"}, nil, `"pa$${ss}"`, `"***"`},
		{"URL", []string{"p@ss w/rd"}, nil, "?p=p%40ss+w%2Frd u:p%40ss%20w%2Frd@h", "?p=*** u:***@h"},
		{"base64", []string{"hunter2"}, nil, "x aHVudGVyMg== y", "x *** y"},
		{"pattern", nil, []string{`\d{12}`}, "arn:123456789012:role", "arn:***:role"},
		{"pattern by line", nil, []string{`^id .*$`}, "a\nid 1\nb", "a\n***\nb"},
		{"pattern that matches nothing", nil, []string{`x*`}, "abc", "abc"},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			masker, err := NewMasker(test.values, test.patterns)
			if err != nil {
				t.Fatal(err)
			}
			if got := masker.Mask(test.text); got != test.want {
				t.Errorf("got %q, want %q", got, test.want)
			}
		})
	}
}

func TestMaskFindsBase64AtEveryAlignment(t *testing.T) {
	const token = "ghp_0123456789abcdefghij"
	masker := new(Masker).With(token)
	for _, user := range []string{"a:", "ab:", "abc:"} {
		got := masker.Mask(base64.StdEncoding.EncodeToString([]byte(user + token + "!")))
		if len(got) > 16 {
			t.Errorf("after %q, %q is left", user, got)
		}
	}
}

func TestNewMaskerNamesABadPattern(t *testing.T) {
	if _, err := NewMasker(nil, []string{"(open"}); err == nil || !strings.Contains(err.Error(), "`(open`") {
		t.Errorf("got %v", err)
	}
}
