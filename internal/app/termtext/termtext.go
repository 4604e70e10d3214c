// Package termtext makes text from a peer or a file safe to print.
package termtext

import (
	"strconv"
	"strings"
	"unicode/utf8"
)

// Escape returns text as one printable line: control characters, direction
// overrides and invalid UTF-8 become Go escapes. Backslashes stay as they are,
// so escaping twice changes nothing.
func Escape(text string) string {
	var safe strings.Builder
	for len(text) > 0 {
		r, n := utf8.DecodeRuneInString(text)
		if r != utf8.RuneError && strconv.IsPrint(r) {
			safe.WriteRune(r)
		} else {
			quoted := strconv.QuoteToASCII(text[:n])
			safe.WriteString(quoted[1 : len(quoted)-1])
		}
		text = text[n:]
	}
	return safe.String()
}
