package provider

import (
	"errors"
	"net"
	"net/netip"
	"slices"
	"sync"
)

// A merged listener yields the requests of several.
type merged struct {
	parts     []Listener
	requests  chan Endpoint
	closed    chan struct{}
	closeOnce sync.Once
	workers   sync.WaitGroup
}

// Merge returns one listener for the requests of all parts, with the first one's address.
func Merge(parts ...Listener) Listener {
	m := &merged{parts: parts, requests: make(chan Endpoint), closed: make(chan struct{})}
	for _, part := range parts {
		m.workers.Go(func() { m.forward(part) })
	}
	return m
}

func (m *merged) forward(part Listener) {
	for {
		request, err := part.Next()
		if err != nil {
			return
		}
		select {
		case m.requests <- request:
		case <-m.closed:
			_ = request.Close()
		}
	}
}

func (m *merged) Next() (Endpoint, error) {
	select {
	case request := <-m.requests:
		return request, nil
	case <-m.closed:
		return nil, net.ErrClosed
	}
}

func (m *merged) Addr() netip.AddrPort { return m.parts[0].Addr() }

func (m *merged) Providers() (names []string) {
	for _, part := range m.parts {
		names = append(names, part.Providers()...)
	}
	return slices.Compact(names)
}

func (m *merged) Close() (err error) {
	m.closeOnce.Do(func() {
		close(m.closed)
		for _, part := range m.parts {
			err = errors.Join(err, part.Close())
		}
		m.workers.Wait()
	})
	return err
}
