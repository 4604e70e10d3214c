//go:build interop

package interop

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/verbena-rdma/verbena/internal/expect"
	"github.com/verbena-rdma/verbena/internal/testlab"
)

func TestLossAgainstRxe(t *testing.T) { testUnderLoss(t, 3, 40, everyOperation) }

// rxe completes a READ or an atomic, without its data, on a plain ACK of its last
// PSN. A repeated WRITE must not draw one for the fetch that follows it.
func TestLostFetchBehindRepeatedWrite(t *testing.T) {
	testUnderLoss(t, 20, 150, func(s *script, at, round int) {
		s.write(span(at, 64), at)
		if round%2 == 0 {
			s.fetchAdd(at+64, 0, 1)
		} else {
			s.read(span(at+64, 64), at+64)
		}
		s.wait()
	})
}

// If the ACK of a message's last PSN reaches rxe while it is repeating that message,
// it neither completes it nor times out again, and only another ACK can save it.
func TestOneAckAmongRepeatsOfAMessage(t *testing.T) {
	const size = 400 << 10 // long, and within what rxe sends unacknowledged
	rxe, verbena := rxePeer(t), softPeer(t)
	s, _ := connectedScripts(size)
	s.do("pause connected")
	s.send(span(0, size), span(0, size))
	s.wait()
	s.do("pause finished")
	s.hangUp()
	filter := func(rule string) {
		verbena.MustRun(t, testlab.Cmd("nft",
			"flush ruleset; table ip acks { chain out { type filter hook output priority 0; "+rule+"; }; }"))
	}

	begin(t, rxe, verbena, s)
	rxe.awaitPause(t, "connected")
	filter("udp dport 4791 drop")
	rxe.resume()
	verbena.process.WaitLine(t, "^received")
	filter("udp dport 4791 numgen inc mod 1000000 > 0 drop") // all but the first
	time.Sleep(500 * time.Millisecond)
	filter("accept")
	rxe.awaitPause(t, "finished")
	rxe.resume()
	rxe.finish(t)
	verbena.finish(t)
}

// roundMemory is each round's own, as a repeated READ may see later WRITEs.
const roundMemory = 128 << 10

func everyOperation(s *script, at, round int) {
	const slot, counter = roundMemory / 4, 0
	size := slot - 17 - 4099*(round%8)
	s.read(span(at+16, size), at+16)
	s.fetchAdd(at, counter, 1)
	s.write(span(at+slot, size), at+slot)
	s.read(span(at+2*slot, slot), at+2*slot)
	s.compareSwap(at+8, counter, s.other.word(counter), uint64(round)<<32)
	s.send(span(at+3*slot, size), span(at+3*slot, size))
	if round%4 == 3 {
		s.wait()
	}
}

// testUnderLoss calls work for each round, with the offset of that round's memory.
func testUnderLoss(t *testing.T, percent float64, rounds int, work func(s *script, at, round int)) {
	bothWays(t, func(t *testing.T, requester, responder *peer) {
		s, _ := connectedScripts(roundMemory * (1 + rounds))
		// Linux repeats connection messages only after seconds, so those are spared.
		s.do("pause connected")
		for round := range rounds {
			work(s, roundMemory*(1+round), round)
		}
		s.wait()
		s.do("pause finished")
		s.hangUp()

		guest := lab.Guest(t)
		retriesBefore := rxeCounter(t, guest, "completer_retry_err")
		begin(t, requester, responder, s)
		requester.awaitPause(t, "connected")
		responder.process.WaitLine(t, "^connected")
		heal := guest.DropPercent(t, percent)
		requester.resume()
		stats := requester.awaitPause(t, "finished")
		heal()
		requester.resume()
		requester.finish(t)
		responder.finish(t)

		if requester.isRxe && rxeCounter(t, guest, "completer_retry_err") == retriesBefore ||
			strings.Contains(stats, "retransmits=0") {
			t.Error("nothing was sent again, so nothing was lost")
		}
	})
}

func TestBenchVerifiesUnderLoss(t *testing.T) {
	for _, wire := range []string{"roce", "direct", "iwarp"} {
		t.Run(wire, func(t *testing.T) {
			client, server := lab.Host(t), lab.Host(t)
			startServer(t, server, soft(t, "serve"))
			server.DropPercent(t, 5)
			// With this many messages, a run that loses none is out of the question.
			output := client.MustRun(t, soft(t, "bench", server.IPv4.String(), "--wire", wire, "--verify", "-n", "1000", "--json"))

			var report struct {
				Wire    string
				Results []struct {
					Op, Mode    string
					Verified    bool
					Retransmits int
				}
			}
			expect.OK(t, json.Unmarshal([]byte(output), &report))
			passed := make(map[string]bool)
			for _, r := range report.Results {
				// TCP carries a thousand atomics in so few segments that it may lose none.
				lost := r.Retransmits > 0 || wire == "iwarp" && r.Op+" "+r.Mode == "atomic bw"
				passed[r.Op+" "+r.Mode] = report.Wire == wire && r.Verified && lost
			}
			for _, op := range []string{"write", "read", "send", "atomic"} {
				if !passed[op+" bw"] || !passed[op+" lat"] {
					t.Errorf("want %s verified in both modes, on this wire form and with retransmits:\n%s", op, output)
				}
			}
		})
	}
}
