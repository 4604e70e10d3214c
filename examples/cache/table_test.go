package main

import (
	"bytes"
	"math/rand/v2"
	"strings"
	"testing"
)

func TestNoMixOfTwoEntriesPassesForWhole(t *testing.T) {
	dice := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		older, newer := encode("key", strings.Repeat("a", dice.IntN(200))), encode("key", strings.Repeat("b", dice.IntN(200)))
		seen, from := bytes.Clone(older), dice.IntN(slotSize)
		copy(seen[from:], newer[from:from+dice.IntN(slotSize-from+1)])
		if _, value, whole := decode(seen); whole != (bytes.Equal(seen, older) || bytes.Equal(seen, newer)) {
			t.Fatalf("%x gives %q, %v", seen, value, whole)
		}
	}
}
