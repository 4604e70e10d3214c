// Package size reads and prints byte counts as people type them.
package size

import (
	"errors"
	"fmt"
	"math/big"
	"regexp"
	"strconv"
	"strings"
)

// Bytes is a byte count. A *Bytes is a command-line flag.
type Bytes int64

// Every unit is binary, however it is spelled.
const (
	KiB = 1 << (10 * (iota + 1))
	MiB
	GiB
	TiB
)

const prefixes = "KMGT"

var syntax = regexp.MustCompile(`^\s*(\d+\.?\d*|\.\d+)\s*(?:([KMGT])I?)?B?\s*$`)

// Parse reads a size such as 65536, 64K, 64 KiB, 64kb or 1.5M. A fraction of a
// unit is rounded down to whole bytes.
func Parse(text string) (Bytes, error) {
	parts := syntax.FindStringSubmatch(strings.ToUpper(text))
	if parts == nil {
		return 0, errors.New("write a size like 65536, 64K or 1.5M")
	}
	number, ok := new(big.Rat).SetString(parts[1])
	if !ok {
		return 0, errors.New("the size has too many digits")
	}
	if prefix := parts[2]; prefix != "" {
		number.Mul(number, big.NewRat(KiB<<(10*strings.Index(prefixes, prefix)), 1))
	} else if !number.IsInt() {
		return 0, errors.New("a size with no unit is a whole number of bytes")
	}
	whole := new(big.Int).Quo(number.Num(), number.Denom())
	if !whole.IsInt64() {
		return 0, errors.New("the size is too large")
	}
	return Bytes(whole.Int64()), nil
}

// String is exact: it uses the largest unit that divides b, as in "64 KiB" and "1500 B".
func (b Bytes) String() string {
	unit := "B"
	for i := 0; i < len(prefixes) && b != 0 && b%KiB == 0; i++ {
		b, unit = b/KiB, prefixes[i:i+1]+"iB"
	}
	return fmt.Sprintf("%d %s", b, unit)
}

// Rounded is for reading at a glance, as in "1.5 GiB".
func (b Bytes) Rounded() string {
	value, unit := float64(b), "B"
	for i := 0; i < len(prefixes) && value >= KiB; i++ {
		value, unit = value/KiB, prefixes[i:i+1]+"iB"
	}
	return strings.TrimSuffix(strconv.FormatFloat(value, 'f', 1, 64), ".0") + " " + unit
}

// Set parses a flag's argument.
func (b *Bytes) Set(text string) error {
	parsed, err := Parse(text)
	if err == nil {
		*b = parsed
	}
	return err
}

// Type names the flag's argument in help.
func (*Bytes) Type() string { return "SIZE" }
