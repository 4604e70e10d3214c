package bench

import "testing"

func TestPatternFindsEveryWrongByte(t *testing.T) {
	const p = pattern(1)
	for size := 1; size <= 33; size++ {
		b := make([]byte, size)
		p.fill(b, 5)
		if offset, _, found := p.firstWrong(b, 5); found {
			t.Fatalf("size %d: a good message is wrong at %d", size, offset)
		}
		for i, good := range b {
			b[i] ^= 0x80
			if offset, want, found := p.firstWrong(b, 5); !found || offset != i || want != good {
				t.Errorf("size %d, byte %d: firstWrong = %d, %#x, %v", size, i, offset, want, found)
			}
			b[i] = good
		}
	}
}

func TestPatternTellsMessagesApart(t *testing.T) {
	const p = pattern(1)
	good := make([]byte, 65)
	p.fill(good, 5)
	swapped := append(append(append([]byte{}, good[32:64]...), good[:32]...), good[64])
	_, _, fromElsewhere := pattern(2).firstWrong(good, 5)
	_, _, stale := p.firstWrong(good, 5+stampPeriod)
	_, _, misplaced := p.firstWrong(swapped, 5)
	if !fromElsewhere || !stale || !misplaced {
		t.Errorf("caught: another connection's %v, a stale one %v, swapped halves %v", fromElsewhere, stale, misplaced)
	}
}
