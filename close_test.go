package verbena_test

import (
	"errors"
	"io"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/expect"
	"github.com/verbena-rdma/verbena/internal/roce/wire"
)

func TestCloseFinishesOneWriteOnASlowLink(t *testing.T) {
	t.Parallel()
	const packets = 200
	client, server, r := relayed(t, impatient(), passAll)
	size := packets * client.Info().MTU
	write := verbena.Op{
		Kind: verbena.OpWrite, Local: alloc(t, client, size, verbena.LocalOnly).Slice(0, size), Remote: offer(t, server, size),
	}
	seen := map[wire.PSN]bool{}
	r.follow(func(datagram []byte) int {
		// Only new packets in sequence take time, or repeats could look like silence.
		if p := packetOf(datagram); p.Op.Has(wire.IsWrite) && !seen[p.PSN] && (p.Op == wire.WriteFirst || seen[p.PSN.Add(-1)]) {
			seen[p.PSN] = true
			time.Sleep(2 * briefTimeout / packets)
		}
		return 1
	})
	start := time.Now()
	expect.OK(t, expect.ErrOf(client.Post([]verbena.Op{write})))
	expect.OK(t, client.Close())
	wantTook(t, start, briefTimeout)
}

func TestAbortMakesCloseImmediate(t *testing.T) {
	client, server, r := relayed(t, direct(), passAll)
	r.follow(dropAll)
	client.Abort()
	expect.OK(t, client.Close())
	// Had Close waited for an answer, it would have used up the repeats of its DREQ.
	r.follow(passAll)
	expect.Err(t, ending(t, server), io.EOF)
}

func TestEveryPeerOfACrowdSeesTheEnd(t *testing.T) {
	onBothTransports(t, func(t *testing.T, base verbena.Config) {
		crowd := 10_000
		if expect.Racing() {
			crowd = 1000
		}
		if base.Wire == verbena.WireIWARP { // each end takes a descriptor, and some systems allow few
			crowd = 400
		}
		cfg := base
		cfg.MaxMessage = 64
		ln := listen(t, cfg, anyPort)
		clients, servers := make([]*verbena.Conn, crowd), make([]*verbena.Conn, crowd)
		var dialers errgroup.Group
		dialers.SetLimit(64)
		for i := range crowd {
			dialers.Go(func() (err error) {
				if clients[i], err = cfg.Dial(t.Context(), ln.Addr().String()); err == nil {
					servers[i], err = ln.Accept(t.Context())
				}
				return err
			})
		}
		expect.OK(t, dialers.Wait())
		closeAtOnce(clients)
		defer closeAtOnce(servers)
		for i, c := range servers {
			if err := ending(t, c); !errors.Is(err, io.EOF) {
				t.Fatalf("peer %d got %v, want io.EOF", i, err)
			}
		}
	})
}

func closeAtOnce(conns []*verbena.Conn) {
	var closers sync.WaitGroup
	start := make(chan struct{})
	for _, c := range conns {
		closers.Go(func() {
			<-start
			_ = c.Close()
		})
	}
	close(start)
	closers.Wait()
}
