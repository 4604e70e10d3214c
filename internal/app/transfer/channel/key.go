package channel

import (
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base32"
	"fmt"
	"strings"
)

// A Key is the secret that both ends share. It is random, and too long to guess
// even from a recorded handshake.
type Key [16]byte

var keyEncoding = base32.StdEncoding.WithPadding(base32.NoPadding)

// NewKey returns a random key.
func NewKey() (k Key) {
	rand.Read(k[:])
	return k
}

// DeriveKey returns the key for the secret in a key file. It differs from any other that comes from that file.
func DeriveKey(secret []byte) Key {
	return Key(infallible(hkdf.Key(sha256.New, secret, nil, "verbena channel key", len(Key{}))))
}

// String returns 26 lower-case letters and digits.
func (k Key) String() string { return strings.ToLower(keyEncoding.EncodeToString(k[:])) }

// ParseKey reads what String returns, in either case and with any space around it.
func ParseKey(text string) (Key, error) {
	raw, err := keyEncoding.DecodeString(strings.ToUpper(strings.TrimSpace(text)))
	if err != nil || len(raw) != len(Key{}) {
		return Key{}, fmt.Errorf("a key is %d characters from a to z and 2 to 7", keyEncoding.EncodedLen(len(Key{})))
	}
	return Key(raw), nil
}
