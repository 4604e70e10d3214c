package memlimit

import (
	"errors"
	"syscall"
	"testing"
)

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

func TestCheckRefusesMoreThanIsAvailable(t *testing.T) {
	room, _ := Available()
	if room > 1<<50 {
		t.Skip("this system tells of no limit")
	}
	if err := Check(int(2 * room)); !errors.Is(err, syscall.ENOMEM) {
		t.Errorf("twice what is available: %v", err)
	}
	if err := Check(1 << 20); err != nil {
		t.Error(err)
	}
}
