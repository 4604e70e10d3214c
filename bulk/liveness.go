package bulk

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/verbena-rdma/verbena"
)

// Silence is counted in ticks, which do not pass while this process is stopped. A lane is dropped
// only when others show that the peer is alive, so a peer that pauses loses none.
const (
	tick = 100 * time.Millisecond

	probeAfter = 2 // ticks of silence
	dropAfter  = 6 // and three round trips
	// minWitnesses is in how many ticks other lanes must be heard while a probe goes unanswered.
	minWitnesses = 3
	// cancelGrace is how long the chunks of a failed transfer get to finish. RDMA cannot withdraw
	// an operation, so after that their lane is dropped.
	cancelGrace  = 2
	goodbyeTicks = 10
)

// liveness is a peer's count of ticks.
type liveness struct {
	ticks, silent, closing int
	heard                  bool // since the last tick
}

// silence is a lane's, since it was last heard.
type silence struct {
	ticks                 int
	probed                bool
	unanswered, witnesses int // ticks since then: all, and those in which another lane was heard
}

var (
	errStopped   = fmt.Errorf("%w: it has stopped while other connections work", verbena.ErrTimeout)
	errWithdrawn = errors.New("it was dropped to withdraw a transfer that had failed")
)

func (l *lane) probe() {
	l.silence.probed, l.needsPing = true, true
	l.wake()
}

func (p *Peer) watch() {
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
		case <-p.ctx.Done():
			return
		}
		p.mu.Lock()
		warnings := p.tick()
		p.mu.Unlock()
		for _, warning := range warnings {
			go p.engine.cfg.RDMA.Warn(warning) // which may block, or close the engine
		}
	}
}

func (p *Peer) tick() (warnings []string) {
	v, timeout := &p.liveness, p.engine.cfg.RDMA.PeerTimeout
	alive := v.heard
	v.ticks++
	if v.silent++; alive {
		v.silent, v.heard = 0, false
	}
	switch {
	case p.err != nil:
		if v.closing++; v.closing >= goodbyeTicks {
			p.end(p.err)
		}
		return nil
	case v.silent > probeAfter && time.Duration(v.silent)*tick >= timeout:
		p.end(p.timedOut(timeout))
		return nil
	}
	p.checkLanes(alive, timeout)
	p.failRefused(timeout)
	p.sendNotices()
	if alive {
		return p.linkNews()
	}
	return nil
}

func (p *Peer) timedOut(timeout time.Duration) error {
	err := fmt.Errorf("%w: nothing came from %v on any link for %v", verbena.ErrTimeout, p.addr, timeout)
	if cause := p.links[0].Err; cause != nil {
		return fmt.Errorf("%w (%s)", err, cause.Error())
	}
	return err
}

func (p *Peer) checkLanes(alive bool, timeout time.Duration) {
	probeAt, dropAt := probeAfter, dropAfter
	inDoubt := slices.ContainsFunc(p.lanes, func(l *lane) bool { return l.silence.probed })
	if len(p.links) == 1 && len(p.backlog.active) == 0 && !inDoubt { // there is nothing to move elsewhere
		probeAt = max(probeAt, int(timeout/4/tick))
	}
	for _, l := range p.lanes {
		dropAt = max(dropAt, dropAfter+int(3*l.window.roundTrip/tick))
	}
	// On a link that works, a lane may only be queued behind the others.
	var linkWorks [maxLinks]bool
	for _, l := range p.lanes {
		linkWorks[l.link.number] = linkWorks[l.link.number] || l.works() && l.silence.ticks+1 < dropAt
	}
	for _, l := range p.lanes {
		s := &l.silence
		if s.ticks++; s.probed {
			if s.unanswered++; alive {
				s.witnesses++
			}
		}
		switch {
		case s.ticks >= dropAt && s.witnesses >= minWitnesses && (!linkWorks[l.link.number] || s.ticks >= int(timeout/3/tick)):
			l.drop(errStopped)
		case l.holdsFailed():
			l.drop(errWithdrawn)
		case s.ticks >= probeAt && !s.probed:
			l.probe()
		case !alive && s.unanswered > dropAt:
			signal(l.stuck)
		}
	}
}

func (l *lane) holdsFailed() bool {
	for i := range l.chunks.Len() {
		if t := l.chunks.At(i).transfer; t.err != nil && l.peer.liveness.ticks-t.failedAt >= cancelGrace {
			return true
		}
	}
	return false
}

// linkNews returns a warning for each link that has failed or healed, while the peer lives.
func (p *Peer) linkNews() (warnings []string) {
	for _, k := range p.links {
		switch down := k.worked && k.Conns == 0; {
		case down && !k.reported && k.Err != errWithdrawn && p.bestLane() != nil: //nolint:errorlint // it is set bare
			k.reported = true
			warnings = append(warnings, fmt.Sprintf("%v is down, and the others carry its share: %v", k, k.Err))
		case !down && k.reported:
			k.reported = false
			warnings = append(warnings, fmt.Sprintf("%v works again", k))
		}
	}
	return warnings
}
