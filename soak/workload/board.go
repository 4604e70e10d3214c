package main

import (
	"encoding/json"
	"errors"
	"io"
	"log"
	"os"
	"sync"
	"time"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/soak/report"
)

// A statusBoard collects what the test wants to know.
type statusBoard struct {
	hush   sync.Mutex // held to stop the printing
	mu     sync.Mutex
	status report.Status // its Retransmits are of the connections that have ended
	open   map[*verbena.Conn]*report.Conn
}

var board = statusBoard{
	status: report.Status{Figures: map[string]float64{}},
	open:   map[*verbena.Conn]*report.Conn{},
}

func (b *statusBoard) update(change func(*report.Status)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	change(&b.status)
}

func (b *statusBoard) figure(name string, value float64) {
	b.update(func(s *report.Status) { s.Figures[name] = value })
}

func (b *statusBoard) opened(conn *verbena.Conn, h hello) {
	info := conn.Info()
	b.update(func(*report.Status) {
		b.open[conn] = &report.Conn{ID: uint64(h.Seed), Idle: h.Idle, MTU: info.MTU, Wire: string(info.Wire), Peer: info.RemoteAddr}
	})
}

func (b *statusBoard) finishedRound(conn *verbena.Conn) {
	b.update(func(*report.Status) { b.open[conn].Rounds++ })
}

// ended takes a nil error for a connection that this end chose to close.
func (b *statusBoard) ended(conn *verbena.Conn, err error) {
	b.update(func(s *report.Status) {
		if err != nil {
			s.Endings = append(s.Endings, report.Ending{Conn: *b.open[conn], Cause: cause(err), Error: err.Error(), At: time.Now()})
		}
		addStats(s, conn.Stats())
		delete(b.open, conn)
	})
}

func cause(err error) report.Cause {
	switch {
	case errors.Is(err, verbena.ErrTimeout):
		return report.Timeout
	case errors.Is(err, verbena.ErrTooLarge):
		return report.TooLarge
	case errors.Is(err, io.ErrUnexpectedEOF):
		return report.CutShort
	case !errors.Is(err, io.EOF):
		log.Fatalf("no fault explains this error: %v", err)
	}
	return report.EOF
}

func addStats(s *report.Status, stats verbena.Stats) {
	s.Retransmits += stats.Retransmits
	s.Malformed = max(s.Malformed, stats.Malformed)
	s.BadChecksum = max(s.BadChecksum, stats.BadChecksum)
	s.Stray = max(s.Stray, stats.Stray)
}

func (b *statusBoard) print() {
	b.mu.Lock()
	defer b.mu.Unlock()
	s := b.status
	for conn, state := range b.open {
		s.Open = append(s.Open, *state)
		addStats(&s, conn.Stats())
	}
	s.PeakResident = peakResident()
	check(json.NewEncoder(os.Stdout).Encode(s))
}

func (b *statusBoard) printForever() {
	for range time.Tick(100 * time.Millisecond) {
		b.hush.Lock()
		b.print()
		b.hush.Unlock()
	}
}

func (b *statusBoard) printLast(before, after report.Resources) {
	b.update(func(s *report.Status) { s.Before, s.After = &before, &after })
	b.print()
}
