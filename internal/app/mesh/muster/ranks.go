package muster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"time"

	"github.com/verbena-rdma/verbena/internal/app/mesh"
	"github.com/verbena-rdma/verbena/internal/app/mesh/agent"
)

const (
	deputyRank               = 1
	firstPause, longestPause = 20 * time.Millisecond, time.Second // between calls to a leader
	interruptGrace           = 2 * time.Second
)

// A rank is one process of a job.
type rank struct {
	Place
	Options
	agent *agent.Agent
}

// Ranks takes part in a job's mesh. Only the rank that leads it has a result: rank 0,
// or rank 1 if rank 0 never comes or is lost, in which case the run begins anew.
func Ranks(ctx context.Context, place Place, self *agent.Agent, opts Options) (*mesh.Result, error) {
	opts.Token = cmp.Or(opts.Token, place.Job)
	r := &rank{place, opts, self}
	switch {
	case r.Idle:
		return nil, nil
	case r.Rank == 0:
		return r.lead(ctx, r.Leaders[0].port(), nil)
	}
	told, lost := r.follow(ctx, r.Leaders[0], r.Wait)
	if lost == nil || ctx.Err() != nil {
		return nil, ctx.Err()
	}
	deputy := r.deputy(told)
	if errors.Is(lost, agent.ErrRefused) || errors.Is(lost, agent.ErrAway) || deputy.Host == "" && r.Size > 2 {
		return nil, fmt.Errorf("rank 0 (%v): %w", r.Leaders[0], lost)
	}
	if r.Rank == deputyRank {
		r.Progress(fmt.Sprintf("rank 1 takes over from rank 0 (%v): %v", r.Leaders[0], lost))
		return r.lead(ctx, deputy.Port, lost)
	}
	// Rank 1 may have started later than this one, and so be waiting for rank 0 still.
	if _, err := r.follow(ctx, deputy, 2*r.Wait); err != nil {
		return nil, fmt.Errorf("rank 0 (%v): %w; and its deputy, rank 1 (%v): %w", r.Leaders[0], lost, deputy, err)
	}
	return nil, nil
}

// deputy is on the next port, as a stopped rank 0 on the same machine keeps its own.
func (r *rank) deputy(told agent.Selection) Address {
	deputy := Address{Port: r.Leaders[0].port() + 1}
	if len(r.Leaders) > deputyRank {
		deputy = Address{r.Leaders[deputyRank].Host, cmp.Or(r.Leaders[deputyRank].Port, deputy.Port)}
	}
	if told.Deputy.IsValid() {
		deputy.Host = told.Deputy.String()
	}
	return deputy
}

// follow calls a leader until it answers, and obeys it.
func (r *rank) follow(ctx context.Context, leader Address, wait time.Duration) (agent.Selection, error) {
	deadline := time.Now().Add(wait)
	if _, err := netip.ParseAddr(leader.Host); err != nil && strings.HasPrefix(r.Job, "slurm") {
		leader.Host = slurmAddress(ctx, leader.Host, r.Timeout)
	}
	hello := agent.Hello{Timeout: r.Timeout, Rank: r.Rank, Name: r.Name}
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		control, err := agent.Dial(ctx, leader.dialable(), agent.RankMagic, r.Token, r.Key, hello)
		switch {
		case err == nil:
			return r.obey(ctx, control)
		case errors.Is(err, agent.ErrRefused) || ctx.Err() != nil:
			return agent.Selection{}, err
		case time.Now().After(deadline):
			return agent.Selection{}, fmt.Errorf("it did not answer within %v: %w", wait, err)
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
		}
	}
}

// obey outlasts an interruption by a moment. A scheduler signals all ranks at once,
// and the leader would take those that left before it noticed for dead.
func (r *rank) obey(ctx context.Context, control *agent.ControlConn) (agent.Selection, error) {
	patient, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(interruptGrace, stop) })()
	return r.agent.Obey(patient, control, r.Timeout)
}

// lead gathers the ranks and runs the mesh. For the deputy, lost is what became of rank 0.
func (r *rank) lead(ctx context.Context, port uint16, lost error) (*mesh.Result, error) {
	roll := newRoll(r.Size)
	for i := range roll.nodes {
		roll.nodes[i] = mesh.Node{Name: fmt.Sprint("rank ", i), Absent: fmt.Errorf("rank %d did not arrive within %v", i, r.Wait)}
		if r.Names != nil {
			roll.nodes[i].Name = r.Names[i]
		}
	}
	if lost != nil {
		roll.nodes[0].Absent = lost
		if r.Names == nil {
			roll.nodes[0].Name = fmt.Sprintf("rank 0 (%s)", r.Leaders[0].Host)
		}
	}
	door, err := r.openDoor(roll, port)
	if err != nil {
		return nil, err
	}
	defer door.close()
	if came := door.await(ctx); lost != nil && came == 0 && r.Size > 2 && ctx.Err() == nil {
		// A report would blame all the others, where this one is likelier to be late or cut off.
		return nil, fmt.Errorf("rank 0 (%v): %w; and no other rank came here instead", r.Leaders[0], lost)
	}

	near, far := agent.Pipe(r.Timeout)
	roll.controls[r.Rank], roll.nodes[r.Rank] = near, mesh.Node{Name: cmp.Or(r.Name, roll.nodes[r.Rank].Name)}
	obeyed := make(chan struct{})
	go func() {
		defer close(obeyed)
		_, _ = r.agent.Obey(context.WithoutCancel(ctx), far, r.Timeout)
	}()
	defer func() {
		select {
		case <-obeyed:
		case <-time.After(r.Timeout): // it is stuck, as in a driver, which must not hold the result back
		}
	}()
	roll.nameApart()
	roll.findAddrs()
	return roll.lead(ctx, r.Options, roll.nodes[deputyRank].Addr)
}
