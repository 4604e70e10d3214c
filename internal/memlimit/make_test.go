package memlimit

import "testing"

func TestSparseBuffersReserveNothing(t *testing.T) {
	for _, c := range []struct {
		make     func(int) ([]byte, error)
		reserved int
	}{{MakeSparse, 0}, {Make, largeBuffer}} {
		before := promised(1 << 62)
		buf, err := c.make(largeBuffer)
		if err != nil {
			t.Fatal(err)
		}
		if got := promised(1<<62) - before; got != int64(c.reserved) {
			t.Errorf("a buffer of %d bytes reserves %d, want %d", len(buf), got, c.reserved)
		}
		buf[0] = 1 // it must live until here
	}
}
