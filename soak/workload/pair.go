package main

import (
	"context"
	"fmt"
	"sync"

	"github.com/verbena-rdma/verbena"
)

// A pair lets a job be one function that both ends run in step.
type pair struct {
	control  *verbena.Conn
	conns    []*verbena.Conn
	nextPort int
}

func runOnPair(job func(*pair)) {
	p := &pair{nextPort: verbena.DefaultPort + 1}
	if dialing() {
		p.control = must(config().Dial(context.Background(), *peer))
	} else {
		ln := listen(config())
		p.control = must(ln.Accept(context.Background()))
		check(ln.Close())
	}
	job(p)
	p.meet()
	inParallel(len(p.conns), func(i int) { hangUp(p.conns[i]) })
	p.meet()
	hangUp(p.control)
}

// meet returns when the other end has called it too.
func (p *pair) meet() {
	check(p.control.Send(context.Background(), nil))
	must(p.control.Recv(context.Background(), nil))
}

// connect makes n connections, which the two ends may list in different orders.
func (p *pair) connect(cfg verbena.Config, n int) []*verbena.Conn {
	conns := make([]*verbena.Conn, n)
	address := fmt.Sprintf("%s:%d", *peer, p.nextPort)
	p.nextPort++
	if dialing() {
		p.meet()
		inParallel(n, func(i int) { conns[i] = must(cfg.Dial(context.Background(), address)) })
	} else {
		ln := must(cfg.Listen(address))
		p.meet()
		for i := range conns {
			conns[i] = must(ln.Accept(context.Background()))
		}
		check(ln.Close())
	}
	p.meet()
	p.conns = append(p.conns, conns...)
	return conns
}

func inParallel(n int, do func(i int)) {
	const width = 64
	var workers sync.WaitGroup
	for first := range width {
		workers.Go(func() {
			for i := first; i < n; i += width {
				do(i)
			}
		})
	}
	workers.Wait()
}
