package bench

import (
	"sync"
	"testing"

	"github.com/verbena-rdma/verbena/bulk"
	"github.com/verbena-rdma/verbena/internal/expect"
)

// listenVia serves one client, and calls meddle with the memory before each check and after each fill.
func listenVia(t *testing.T, meddle func(memory []byte)) (address string) {
	engine := expect.Value(bulk.New(bulk.Config{RDMA: loopback}))(t)
	ln := expect.Value(engine.Listen("127.0.0.1:0"))(t)
	var serving sync.WaitGroup
	t.Cleanup(func() { _ = engine.Close(); serving.Wait() })
	serving.Go(func() {
		peer, err := ln.Accept(t.Context())
		s := viaServer{engine: engine, reserve: unmetered}
		for order := (viaOrder{}); err == nil && nextNotice(t.Context(), peer, &order) == nil; {
			if order.Do == "check" {
				meddle(s.memory.Bytes())
			}
			answer, _ := s.obey(order)
			if order.Do == "fill" {
				meddle(s.memory.Bytes())
			}
			err = notify(t.Context(), peer, answer)
		}
	})
	return ln.Addr().String()
}

func TestViaFindsAWrongByteAtEitherEnd(t *testing.T) {
	for op, end := range map[Op]string{Write: "server", Read: "client"} {
		address := listenVia(t, func(memory []byte) { memory[77]++ })
		client := Client{Config: loopback, Address: address, Options: Options{Via: []string{ViaAll}, Ops: []Op{op}, Size: 100, Iters: 9, Verify: true}}
		outcome, err := client.Run(t.Context())
		expect.Err(t, err, errMismatch, "at the "+end+", byte 77 of message 0")
		if len(outcome.Results) != 1 || *outcome.Results[0].Verified {
			t.Errorf("%v gave %+v", op, outcome.Results)
		}
	}
}

func TestViaMovesTheCountThatWasAsked(t *testing.T) {
	for _, verify := range []bool{false, true} {
		engine := expect.Value(bulk.New(bulk.Config{RDMA: loopback}))(t)
		defer engine.Close()
		run := viaRun{peer: expect.Value(engine.Dial(t.Context(), listenVia(t, func([]byte) {})))(t), timeout: expect.Patience}
		plan := Options{Via: []string{ViaAll}, Size: 1000, Iters: 301, Depth: 16, Verify: verify}.plan()
		expect.OK(t, run.borrow(t.Context(), engine, plan))
		f := viaFlow{viaRun: &run, request: plan[0]}
		expect.Value(f.round(t.Context(), 0))(t)
		if moved := run.peer.Links()[0].BytesWritten; moved != 301_000 || f.completed != 301 {
			t.Errorf("%d messages moved %d bytes", f.completed, moved)
		}
	}
}
