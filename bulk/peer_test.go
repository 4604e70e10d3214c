package bulk

import (
	"context"
	"errors"
	"runtime"
	"testing"
	"time"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/expect"
)

var plain = verbena.Config{Provider: verbena.ProviderSoft, NoRoCE: true}

func heapInUse() int64 {
	runtime.GC()
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	return int64(m.HeapAlloc)
}

// The mock listener greets, and answers a notice with a frame that version 1 lacks.
func TestAPeerThatBreaksTheProtocolEnds(t *testing.T) {
	cfg := plain
	cfg.MaxMessage = messageSize
	cfg.Setup = func(c *verbena.Conn) error {
		return c.SetPrivateData(hello{Magic: magic, Version: version, Engine: 1, Token: newID()}.bytes())
	}
	ln := expect.Value(cfg.Listen("127.0.0.1:0"))(t)
	defer ln.Close()
	serve := func(c *verbena.Conn) {
		defer discard(c)
		for buf := make([]byte, messageSize); ; {
			n, err := c.Recv(t.Context(), buf)
			if err != nil {
				return
			}
			answer := []byte{1}
			for rest := buf[1:n]; len(rest) > 0; {
				var f frame
				switch f, rest, _ = cutFrame(rest); f.kind {
				case framePing:
					answer = (&frame{kind: framePong, number: f.number}).appendTo(answer)
				case frameNotice:
					answer = (&frame{kind: 99}).appendTo(answer)
				}
			}
			_ = c.Send(t.Context(), answer)
		}
	}
	go func() {
		for {
			c, err := ln.Accept(t.Context())
			if err != nil {
				return
			}
			go serve(c)
		}
	}()
	own := Config{ConnsPerLink: 1, RDMA: plain}
	own.RDMA.PeerTimeout = 2 * time.Second
	p := expect.Value((&rig{T: t}).engine(own, system{}).Dial(t.Context(), ln.Addr().String()))(t)
	if err := p.Notify(expect.Within(t, 6*time.Second), []byte("hello")); !errors.Is(err, verbena.ErrProtocol) {
		t.Errorf("after %d drops (%v), the notice gave: %v", p.Links()[0].Drops, p.Links()[0].Err, err)
	}
}

// The mock dialer pings on one connection, and returns no credits.
func TestAPeerThatIgnoresCreditsCostsLittleMemory(t *testing.T) {
	r := onLoopback(t, Config{ConnsPerLink: 1})
	cfg := plain
	cfg.MaxMessage = messageSize
	cfg.Setup = func(c *verbena.Conn) error {
		return c.SetPrivateData(hello{Magic: magic, Version: version, Engine: 1, Session: 1, Token: 1}.bytes())
	}
	c := expect.Value(cfg.Dial(t.Context(), r.listener.Addr().String()))(t)
	defer discard(c)
	pings := []byte{0}
	for len(pings)+frameHeaderSize <= messageSize {
		pings = (&frame{kind: framePing}).appendTo(pings)
	}
	before := heapInUse()
	for range 1300 {
		if c.Send(t.Context(), pings) != nil {
			break
		}
	}
	if grown := heapInUse() - before; grown > 4*mib {
		t.Errorf("one connection holds %d MiB", grown/mib)
	}
}

func TestManyPeersLeaveNothing(t *testing.T) {
	r := onLoopback(t, Config{ConnsPerLink: 2})
	near, far := r.near.engine, r.far.engine
	pieces := whole(r.near.alloc(t, mib), r.far.alloc(t, mib))
	goroutines, heap := runtime.NumGoroutine(), heapInUse()
	for i := range 100 {
		r.connect(near, r.listener.Addr().String())
		ctx, cancel := context.WithTimeout(t.Context(), time.Duration(i%10)*100*time.Microsecond)
		write, err := r.near.StartWrite(ctx, pieces, []byte("x"))
		if err == nil && i%2 == 0 {
			_ = write.Wait()
		}
		cancel()
		expect.OK(t, []*Peer{r.near, r.far}[i/2%2].Close())
		<-r.near.Done()
		<-r.far.Done()
	}
	expect.Eventually(t, "the goroutines end", func() bool { return runtime.NumGoroutine() <= goroutines+4 })
	for _, e := range []*Engine{near, far} {
		e.mu.Lock()
		if len(e.peers) != 1 || len(e.lanes) != 2 {
			t.Errorf("%d peers and %d lanes are left", len(e.peers), len(e.lanes))
		}
		e.mu.Unlock()
	}
	if grown := heapInUse() - heap; grown > 8*mib {
		t.Errorf("the heap has grown by %d MiB", grown/mib)
	}
}

func TestWarnMayCloseTheEngine(t *testing.T) {
	r := onLoopback(t, Config{ConnsPerLink: 1})
	closed := make(chan struct{})
	var e *Engine
	cfg := Config{ConnsPerLink: 1, RDMA: plain}
	release := make(chan struct{})
	cfg.RDMA.Warn = func(string) {
		go func() { _ = e.Close(); close(closed) }()
		select { // as if it had called Close itself
		case <-closed:
		case <-release:
		}
	}
	e = expect.Value(New(cfg))(t)
	p := expect.Value(e.Dial(t.Context(), r.listener.Addr().String()))(t)
	p.mu.Lock()
	p.link(1).worked = true // and is down now
	p.mu.Unlock()
	expect.OK(t, p.Notify(t.Context(), []byte("alive")))
	select {
	case <-closed:
	case <-time.After(3 * time.Second):
		t.Error("Close waits for the Warn that called it")
	}
	close(release)
	<-closed
}
