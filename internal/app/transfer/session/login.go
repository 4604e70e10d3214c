package session

import (
	"strings"
	"unicode"
)

// A Login is whom ssh is to reach. User may be empty.
type Login struct{ User, Host string }

// IsPlain refuses what ssh would take for an option, or might hand to a shell in a ProxyCommand.
func (l Login) IsPlain() bool { return l.Host != "" && isPlainWord(l.Host) && isPlainWord(l.User) }

func isPlainWord(word string) bool {
	return !strings.HasPrefix(word, "-") && !strings.ContainsFunc(word, func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune(`-_.:%@+\`, r)
	})
}

func (l Login) String() string {
	if l.User == "" {
		return l.Host
	}
	return l.User + "@" + l.Host
}
