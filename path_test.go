package verbena_test

import (
	"io"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/expect"
	"github.com/verbena-rdma/verbena/internal/roce/wire"
)

func TestDirectCrossesNAT(t *testing.T) {
	client, server, _ := relayed(t, direct(), passAll)
	ours, theirs := client.Info(), server.Info()
	if ours.LocalAddr == theirs.RemoteAddr || ours.RemoteAddr == theirs.LocalAddr {
		t.Errorf("nothing was translated: %+v and %+v", ours, theirs)
	}
	exchange(t, client, server)
}

func dropFirst(kind wire.Kind, n int32, seen *atomic.Int32) rule {
	return func(datagram []byte) int {
		if kindOf(datagram) == kind && seen.Add(1) <= n {
			return 0
		}
		return 1
	}
}

func TestLostHandshakeMessages(t *testing.T) {
	for name, kind := range map[string]wire.Kind{
		"REQ": wire.REQ, "REP": wire.REP, "RTU": wire.RTU, "DREQ": wire.DREQ, "DREP": wire.DREP,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			const lost = 3 // all the replies that one request earns
			var seen atomic.Int32
			client, server, _ := relayed(t, direct(), dropFirst(kind, lost, &seen))
			exchange(t, client, server)
			expect.OK(t, client.Close())
			expect.Err(t, ending(t, server), io.EOF)
			if seen.Load() == 0 {
				t.Error("no such message was sent")
			}
		})
	}
}

func TestLostRejection(t *testing.T) {
	ln := listen(t, withSetup(direct(), func(*verbena.Conn) error { return &verbena.RejectedError{Reason: "no"} }), anyPort)
	r := newRelay(t, ln, dropFirst(wire.REJ, 2, new(atomic.Int32)))
	wantRejection(t, expect.ErrOf(direct().Dial(t.Context(), r.address)), "no")
}

func TestFirstMessageStandsForRTU(t *testing.T) {
	ln := listen(t, direct(), anyPort)
	r := newRelay(t, ln, dropFirst(wire.RTU, 1000, new(atomic.Int32)))
	client := dial(t, direct(), r.address)
	expect.OK(t, client.Write(t.Context(), verbena.Slice{}, verbena.Remote{}))
	exchange(t, client, accept(t, ln))
}

func TestEverythingArrivesTwice(t *testing.T) {
	client, server, _ := relayed(t, direct(), func([]byte) int { return 2 })
	exchange(t, client, server)
	counter := offer(t, server, 8)
	for want := range uint64(10) {
		if old, err := client.FetchAdd(t.Context(), counter, 1); old != want || err != nil {
			t.Fatalf("got %d, %v; want %d", old, err, want)
		}
	}
}

// narrow is a path of 1500 bytes that sends no ICMP.
func narrow(then rule) rule {
	// The dialer's patience follows the handshake's time, and must outlast a busy machine.
	slowHandshake := sync.OnceFunc(func() { time.Sleep(moment) })
	return func(datagram []byte) int {
		slowHandshake()
		if len(datagram) > 1500-28 {
			return 0
		}
		return then(datagram)
	}
}

// lateFirstAck makes the first acknowledgement arrive together with the second.
func lateFirstAck() rule {
	acks := 0
	return func(datagram []byte) int {
		if packetOf(datagram).Op != wire.Ack || acks == 2 {
			return 1
		}
		acks++
		return 2 * (acks - 1)
	}
}

func TestPathThatDropsLargePackets(t *testing.T) {
	for name, then := range map[string]rule{"prompt": passAll, "late answer to a small probe": lateFirstAck()} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cfg := direct()
			cfg.MTU = 2048
			client, server, _ := relayed(t, cfg, narrow(then))
			if a, b := client.Info().MTU, server.Info().MTU; a > 1024 || a != b {
				t.Fatalf("the MTUs are %d and %d, and the path carries 1024", a, b)
			}
			exchange(t, client, server)
		})
	}
}
