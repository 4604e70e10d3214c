package muster

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/verbena-rdma/verbena/internal/app/mesh"
	"github.com/verbena-rdma/verbena/internal/app/mesh/agent"
	"github.com/verbena-rdma/verbena/internal/secure"
	"github.com/verbena-rdma/verbena/internal/tcpshare"
)

// spareGreetings is how many may go on at once, beyond one for each rank.
const spareGreetings = 64

// A door lets ranks on to a leader's roll. It stays through the run, to tell those
// that come too late.
type door struct {
	*rank
	roll    *roll
	ln      net.Listener
	stop    context.CancelFunc
	workers sync.WaitGroup

	mu       sync.Mutex
	came     int
	shut     bool
	refusal  error          // the last
	full     chan struct{}  // closed when all have come
	entering sync.WaitGroup // those that are admitted, and have no control connection yet
}

func (r *rank) openDoor(roll *roll, port uint16) (*door, error) {
	d := &door{rank: r, roll: roll, full: make(chan struct{})}
	ln, err := tcpshare.ListenService(netip.AddrPortFrom(cmp.Or(r.agent.Addr.Addr(), netip.IPv6Unspecified()), port), tcpshare.Service{
		Magic: agent.RankMagic, Protocol: agent.RankProtocol, Refuse: agent.Refuse, Refused: d.noteRefusal,
	}, secure.ForKey(r.Key))
	if err != nil {
		return nil, fmt.Errorf("rank %d cannot wait for the others: %w; choose another port with --coordinator HOST:PORT", r.Rank, err)
	}
	ctx, stop := context.WithCancel(context.Background())
	d.ln, d.stop = ln, stop
	if d.expected() == 0 {
		close(d.full)
	}
	d.workers.Go(func() {
		places := make(chan struct{}, r.Size+spareGreetings)
		for {
			socket, err := ln.Accept()
			if err != nil {
				return
			}
			places <- struct{}{}
			d.workers.Go(func() {
				d.greet(ctx, socket)
				<-places
			})
		}
	})
	return d, nil
}

func (d *door) expected() int { return d.Size - d.Rank - 1 }

func (d *door) greet(ctx context.Context, socket net.Conn) {
	defer context.AfterFunc(ctx, func() { _ = socket.Close() })()
	var rank int
	control, err := agent.Answer(socket, d.Token, func(hello agent.Hello) error {
		rank = hello.Rank
		return d.admit(hello)
	})
	if err != nil {
		d.noteRefusal(socket.RemoteAddr(), err)
		_ = socket.Close()
		return
	}
	d.roll.controls[rank] = control
	d.entering.Done()
}

func (d *door) noteRefusal(peer net.Addr, why error) {
	d.Progress(fmt.Sprintf("turned %v away: %v", peer, why))
	d.mu.Lock()
	defer d.mu.Unlock()
	d.refusal = fmt.Errorf("%v was turned away: %w", peer, why)
}

func (d *door) admit(hello agent.Hello) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	switch {
	case hello.Rank <= d.Rank || hello.Rank >= d.Size:
		return fmt.Errorf("the leader expects ranks %d to %d, not %d; give all the same --nodes", d.Rank+1, d.Size-1, hello.Rank)
	case d.shut:
		return fmt.Errorf("the run has begun without this rank %d; if it was slow to start, raise --wait", hello.Rank)
	case d.roll.nodes[hello.Rank].Absent == nil:
		return fmt.Errorf("rank %d has arrived already, from %s", hello.Rank, d.roll.nodes[hello.Rank].Name)
	}
	d.roll.nodes[hello.Rank] = mesh.Node{Name: cmp.Or(hello.Name, d.roll.nodes[hello.Rank].Name)}
	d.entering.Add(1)
	if d.came++; d.came == d.expected() {
		close(d.full)
	}
	return nil
}

// await returns how many came in time. The roll is then the caller's.
func (d *door) await(ctx context.Context) int {
	const noticeAfter = 5 * time.Second
	notice, deadline := time.After(noticeAfter), time.After(d.Wait)
	for waiting := true; waiting; {
		select {
		case <-notice:
			d.mu.Lock()
			missing := d.expected() - d.came
			d.mu.Unlock()
			d.Progress(fmt.Sprintf("waiting up to %v for %d of %d ranks", d.Wait, missing, d.Size))
			continue
		case <-d.full:
		case <-deadline:
		case <-ctx.Done():
		}
		waiting = false
	}
	d.mu.Lock()
	d.shut = true
	// A caller without the token cannot be believed about its rank, so this is only a hint.
	for rank := d.Rank + 1; rank < d.Size && d.refusal != nil; rank++ {
		if node := &d.roll.nodes[rank]; node.Absent != nil {
			node.Absent = fmt.Errorf("%w; %s", node.Absent, d.refusal.Error())
		}
	}
	d.mu.Unlock()
	d.entering.Wait()
	return d.came
}

func (d *door) close() {
	d.stop()
	_ = d.ln.Close()
	d.workers.Wait()
}
