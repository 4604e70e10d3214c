//go:build interop

package interop

import (
	"strings"
	"testing"
	"time"

	"github.com/verbena-rdma/verbena/internal/provider"
)

// textOf returns n bytes of text with no spaces.
func textOf(n int) string { return strings.Repeat("abcdefghijklmnopqrstuvwxyz", n)[:n] }

func TestPrivateDataOfFullSize(t *testing.T) {
	const keySize = 20 // the peers put their memory's key first
	question, answer := textOf(provider.MaxDialData-keySize), strings.ToUpper(textOf(provider.MaxAcceptData-keySize))
	bothWays(t, func(t *testing.T, dialer, listener *peer) {
		d, l := newScripts(smallMemory)
		d.do("connect "+question, "connected "+answer)
		l.do("connect "+answer, "connected "+question)
		d.hangUp()
		converse(t, dialer, listener, d)
	})
}

func TestRejectWithReason(t *testing.T) {
	reason := textOf(provider.MaxRejectData)
	bothWays(t, func(t *testing.T, dialer, listener *peer) {
		d, l := newScripts(smallMemory)
		d.do("connect hello", "rejected "+reason)
		l.do("reject " + reason)
		begin(t, dialer, listener, d)
		dialer.finish(t)
	})
}

// Everywhere else the dialer is the one to work and to hang up.
func TestListenerSendsAndHangsUp(t *testing.T) {
	bothWays(t, func(t *testing.T, dialer, listener *peer) {
		d, l := connectedScripts(smallMemory)
		l.send(span(0, 64), span(0, 64))
		l.hangUp()
		converse(t, dialer, listener, d)
	})
}

// shortTimeout leaves room for an emulated guest on a busy machine.
const shortTimeout = 3 * time.Second

func impatientPeer(t *testing.T) *peer {
	t.Helper()
	p := softPeer(t)
	p.flags = []string{"-timeout", shortTimeout.String()}
	return p
}

func TestIdleConnectionSurvives(t *testing.T) {
	verbena, rxe := impatientPeer(t), rxePeer(t)
	s, _ := connectedScripts(smallMemory)
	// rxe acknowledges a probe with another PSN before its first request than after.
	idleSpells := []string{"fresh", "used"}
	for i, name := range idleSpells {
		s.do("pause " + name)
		s.send(span(100*i, 64), span(100*i, 64))
		s.wait()
	}
	s.hangUp()

	begin(t, verbena, rxe, s)
	for _, name := range idleSpells {
		verbena.awaitPause(t, name)
		time.Sleep(2 * shortTimeout)
		verbena.resume()
	}
	verbena.finish(t)
	rxe.finish(t)
}

func TestSilentGuestTimesOut(t *testing.T) {
	verbena, rxe := impatientPeer(t), rxePeer(t)
	v, r := connectedScripts(smallMemory)
	v.do("linger", "ended: timeout")
	r.do("pause connected")

	begin(t, verbena, rxe, v)
	rxe.awaitPause(t, "connected")
	rxe.DropPercent(t, 100)
	start := time.Now()
	verbena.finish(t)
	if took := time.Since(start); took > 2*shortTimeout {
		t.Errorf("noticed after %v, with a PeerTimeout of %v", took, shortTimeout)
	}
}
