//go:build interop

package interop

import (
	"testing"
	"time"
)

// damage changes a byte of one long packet in 50, so that the ICRC is right for another IPv4 ID.
// With a fixed period, a retransmission of just 50 packets would lose the same one for ever.
const damage = "udp dport 4791 udp length > 1000 numgen random mod 50 == 0 @th,808,8 set @th,808,8 ^ 0x11 udp checksum set 0"

func TestDamageFromRxeDoesNotLand(t *testing.T) {
	const rounds = 40
	bothWays(t, func(t *testing.T, requester, responder *peer) {
		s, _ := connectedScripts(roundMemory * (1 + rounds))
		for round := range rounds {
			if round == rounds/2 {
				s.wait()
				s.do("pause idle")
			}
			everyOperation(s, roundMemory*(1+round), round)
		}
		s.wait()
		s.hangUp()
		for _, p := range []*peer{requester, responder} {
			if !p.isRxe {
				p.OnPacketsTo(t, damage)
			}
		}
		begin(t, requester, responder, s)
		requester.awaitPause(t, "idle")
		time.Sleep(2 * time.Second) // rxe's IDs jump meanwhile
		requester.resume()
		requester.finish(t)
		responder.finish(t)
	})
}

func TestDamageBetweenVerbenasDoesNotLand(t *testing.T) {
	client, server := lab.Host(t), lab.Host(t)
	startServer(t, server, soft(t, "serve"))
	client.OnPacketsTo(t, damage)
	server.OnPacketsTo(t, damage)
	client.MustRun(t, soft(t, "bench", server.IPv4.String(), "--wire", "roce", "--verify", "-n", "200"))
}
