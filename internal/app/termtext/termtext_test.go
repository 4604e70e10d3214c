package termtext

import (
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"
)

func TestEscape(t *testing.T) {
	for text, want := range map[string]string{
		`naïve "text" in C:\tmp`: `naïve "text" in C:\tmp`,
		"two\r\nlines":           `two\r\nlines`,
		"\x1b[2J\x00":            `\x1b[2J\x00`,
		"\u009b\u202e":           `\u009b\u202e`,
		"cut \xe2\x82":           `cut \xe2\x82`,
	} {
		if got := Escape(text); got != want {
			t.Errorf("Escape(%q) = %q, want %q", text, got, want)
		}
	}
}

func FuzzEscape(f *testing.F) {
	f.Add("é\x1b[2J\n\xff\ufffd")
	f.Fuzz(func(t *testing.T, text string) {
		safe := Escape(text)
		unprintable := strings.ContainsFunc(safe, func(r rune) bool { return !strconv.IsPrint(r) })
		if unprintable || !utf8.ValidString(safe) || Escape(safe) != safe {
			t.Errorf("Escape(%q) = %q", text, safe)
		}
	})
}
