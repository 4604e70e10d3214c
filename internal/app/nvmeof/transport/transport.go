// Package transport carries NVMe queues over RDMA, one to each connection.
package transport

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"sync"

	"github.com/verbena-rdma/verbena/internal/app/nvmeof/controller"
	"github.com/verbena-rdma/verbena/internal/app/nvmeof/wire"
	"github.com/verbena-rdma/verbena/internal/provider"
)

// Serve answers hosts until ctx ends, and closes ln. When it returns no command is running.
func Serve(ctx context.Context, ln provider.Listener, subsystem *controller.Subsystem, log func(line string)) error {
	var queues sync.WaitGroup
	defer queues.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	queues.Go(func() {
		<-ctx.Done()
		_ = ln.Close()
	})
	for {
		endpoint, err := ln.Next()
		if err != nil && ctx.Err() != nil {
			return nil
		} else if err != nil {
			return err
		}
		info := endpoint.Info()
		host := info.Remote.Addr().Unmap().WithZone("")
		refuse := func(err error) {
			log(fmt.Sprintf("refused %v: %v", host, err))
			reason, ok := errors.AsType[wire.RejectionError](err)
			if !ok {
				reason = wire.ErrResources
			}
			endpoint.Reject(reason.PrivateData())
			_ = endpoint.Close()
		}

		// Admission comes before the goroutine, so that a flood of requests makes none.
		q := &queue{endpoint: endpoint}
		q.ctx, q.hangUp = context.WithCancelCause(ctx)
		q.request, err = wire.ParseQueueRequest(info.PrivateData)
		if err == nil && info.Lacks&provider.Reads != 0 { // a host's data comes by READ
			err = fmt.Errorf("it serves no RDMA READs (%w)", wire.ErrIRD)
		}
		if err == nil {
			local := netip.AddrPortFrom(info.Local.Addr().Unmap(), info.Local.Port())
			q.commands, err = subsystem.Open(q.request, controller.Conn{Local: local, Host: host, Disconnect: q.hangUp})
		}
		if err != nil {
			q.hangUp(err)
			refuse(err)
			continue
		}
		queues.Go(func() { q.serve(refuse) })
	}
}

func (q *queue) serve(refuse func(error)) {
	if err := q.allocate(); err != nil {
		q.hangUp(err)
		refuse(err)
	} else if err := q.endpoint.Establish(q.ctx, q.qp, q.request.Acceptance()); err != nil {
		q.hangUp(err)
	} else {
		q.hangUp(q.run())
	}
	_ = q.endpoint.Close()
	q.release()
	cause := context.Cause(q.ctx)
	if errors.Is(cause, context.Canceled) || errors.Is(cause, io.EOF) {
		cause = nil // one of the two ends chose to
	}
	q.commands.Close(cause)
}
