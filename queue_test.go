package verbena_test

import (
	"testing"
	"time"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/expect"
)

// The first message can reach a shared Queue before Accept has returned its connection.
func TestASharedQueueCanAnswerAtOnce(t *testing.T) {
	onBothTransports(t, func(t *testing.T, base verbena.Config) {
		ctx := expect.Within(t, time.Minute)
		var queue verbena.Queue
		cfg := base
		cfg.Queue = &queue
		cfg.Setup = func(c *verbena.Conn) error { return expect.ErrOf(c.Post([]verbena.Op{{Kind: verbena.OpRecv}})) }
		ln := listen(t, cfg, anyPort)
		const clients = 50
		answered := make(chan error, clients)
		go func() {
			done := make([]verbena.Completion, 1)
			for {
				if _, err := queue.Wait(ctx, done); err != nil {
					return
				}
				if done[0].Kind == verbena.OpRecv {
					answered <- expect.ErrOf(done[0].Conn.Post([]verbena.Op{{Kind: verbena.OpSend}}))
				}
			}
		}()
		for range clients {
			client := dial(t, base, ln.Addr().String())
			expect.OK(t, client.Send(ctx, nil))
			accept(t, ln)
			expect.OK(t, <-answered)
		}
	})
}
