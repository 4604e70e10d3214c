package udp

import (
	"net/netip"
	"testing"
	"time"
)

// wantWake checks that event ends a Wait, whether or not that has parked yet.
func wantWake(t *testing.T, s Socket, pause time.Duration, event func()) {
	t.Helper()
	done := make(chan struct{})
	go func() {
		defer close(done)
		s.Wait()
		s.Drops()
	}()
	time.Sleep(pause)
	event()
	select {
	case <-done:
	case <-time.After(patience):
		t.Fatal("Wait did not return")
	}
}

func TestWaitWakes(t *testing.T) {
	eachSetup(t, func(t *testing.T, ip netip.Addr, cfg Config) {
		for _, pause := range []time.Duration{0, 2 * time.Millisecond} {
			s := mustOpen(t, ip, cfg)
			wantWake(t, s, pause, func() { s.SetDeadline(time.Now().Add(time.Millisecond)) })
			wantWake(t, s, pause, func() {}) // the deadline has still passed

			s.SetDeadline(time.Time{})
			wantWake(t, s, pause, func() { mustSend(t, s, datagram(s.Addr(), pattern(8))) })
			wantWake(t, s, pause, func() {}) // the datagram is still there
			collect(t, s, 1)

			s.SetDeadline(time.Time{})
			wantWake(t, s, pause, func() { s.Close() })
		}
	})
}

func TestIdleWaitSleeps(t *testing.T) {
	eachSetup(t, func(t *testing.T, ip netip.Addr, cfg Config) {
		s := mustOpen(t, ip, cfg)
		wantDelivery(t, s, s, datagram(s.Addr(), pattern(8)))
		deadline := time.Now().Add(10 * time.Millisecond)
		for waits := 0; time.Now().Before(deadline); waits++ {
			if waits > 5 {
				t.Fatal("Wait keeps returning early")
			}
			s.SetDeadline(deadline)
			s.Wait()
		}
	})
}

func TestNoWakeUpIsLost(t *testing.T) {
	const rounds = 300
	eachSetup(t, func(t *testing.T, ip netip.Addr, cfg Config) {
		a, b := mustOpen(t, ip, cfg), mustOpen(t, ip, cfg)
		deadline := time.Now().Add(patience)
		b.SetDeadline(deadline)
		done := make(chan struct{})
		defer func() { <-done }()
		go func() {
			defer close(done)
			for echoed := 0; echoed < rounds && time.Now().Before(deadline); {
				b.Wait()
				for _, in := range b.Receive() {
					n, _ := b.Send([]Train{datagram(in.Src, in.Data)})
					echoed += n
				}
			}
		}()
		for range rounds {
			mustSend(t, a, datagram(b.Addr(), pattern(8)))
			collect(t, a, 1)
		}
		if time.Now().After(deadline) {
			t.Error("a Wait slept through an arrival")
		}
	})
}
