package crc

import "testing"

func TestCastagnoliOnEveryPath(t *testing.T) {
	// Any processor that can multiply can also use both units, so this covers both choices.
	defer func(had bool) { useBothUnits = had }(useBothUnits)
	useBothUnits = true
	for name, use := range map[string]*bool{
		"without CRC32":      &useCRC32,
		"without PCLMULQDQ":  &useMultiply,
		"one unit at a time": &useBothUnits,
		"without VPCLMULQDQ": &useWideMultiply,
	} {
		t.Run(name, func(t *testing.T) {
			defer func(had bool) { *use = had }(*use)
			*use = false
			TestCastagnoliMatchesTheLibrary(t)
			TestCopyCastagnoliSumsTheCopyOfAChangingSource(t)
			TestCastagnoliLeavesItsArgumentsOnTheStack(t)
		})
	}
}

func TestCastagnoliLeavesItsArgumentsOnTheStack(t *testing.T) {
	allocations := testing.AllocsPerRun(10, func() {
		var dst, src [64]byte
		CopyCastagnoli(Castagnoli(0, src[:]), dst[:], src[:])
	})
	if allocations != 0 {
		t.Errorf("got %v allocations, want none", allocations)
	}
}
