//go:build native

package main

// #include "verbena.h"
import "C"

import (
	"context"
	"fmt"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/bulk"
)

type bulkEngine struct{ *bulk.Engine }

func (*bulkEngine) kind() kind     { return kindBulkEngine }
func (e *bulkEngine) close() error { return e.Close() }

type bulkListener struct{ *bulk.Listener }

func (*bulkListener) kind() kind     { return kindBulkListener }
func (l *bulkListener) close() error { return l.Close() }

type bulkPeer struct{ *bulk.Peer }

func (*bulkPeer) kind() kind     { return kindBulkPeer }
func (p *bulkPeer) close() error { return p.Close() }

//export goBulkNew
func goBulkNew(options *C.verbena_bulk_options, out *handle) C.int {
	var o C.verbena_bulk_options
	if options != nil {
		if err := readStruct(&o, options, firstBulkOptionsSize); err != nil {
			return status(err)
		}
	}
	cfg, err := readOptions(o.connection)
	if err != nil {
		return status(err)
	}
	e, err := bulk.New(bulk.Config{ConnsPerLink: length(o.conns_per_link), RDMA: cfg})
	if err == nil {
		*out = newHandle(&bulkEngine{e})
	}
	return status(err)
}

//export goBulkListen
func goBulkListen(h handle, address *C.char, out *handle) C.int {
	e, err := lookup[*bulkEngine](h)
	if err != nil {
		return status(err)
	}
	ln, err := e.Listen(C.GoString(address))
	if err == nil {
		*out = newHandle(&bulkListener{ln})
	}
	return status(err)
}

// connectPeer runs a dial or an accept on the object that h names.
func connectPeer[T object](h handle, l limit, out *handle, f func(context.Context, T) (*bulk.Peer, error)) C.int {
	o, err := lookup[T](h)
	if err != nil {
		return status(err)
	}
	return status(l.connect(func(ctx context.Context) error {
		p, err := f(ctx, o)
		if err == nil {
			*out = newHandle(&bulkPeer{p})
		}
		return err
	}))
}

//export goBulkAccept
func goBulkAccept(h handle, micros C.int64_t, cancel handle, out *handle) C.int {
	return connectPeer(h, limit{micros, cancel}, out, func(ctx context.Context, ln *bulkListener) (*bulk.Peer, error) {
		return ln.Accept(ctx)
	})
}

//export goBulkDial
func goBulkDial(h handle, address *C.char, micros C.int64_t, cancel handle, out *handle) C.int {
	return connectPeer(h, limit{micros, cancel}, out, func(ctx context.Context, e *bulkEngine) (*bulk.Peer, error) {
		return e.Dial(ctx, C.GoString(address))
	})
}

//export goBulkDialRoutes
func goBulkDialRoutes(h handle, first *C.verbena_bulk_route, count C.size_t, micros C.int64_t, cancel handle, out *handle) C.int {
	routes, err := readRoutes(first, count)
	if err != nil {
		return status(err)
	}
	return connectPeer(h, limit{micros, cancel}, out, func(ctx context.Context, e *bulkEngine) (*bulk.Peer, error) {
		return e.DialRoutes(ctx, routes...)
	})
}

func readRoutes(first *C.verbena_bulk_route, count C.size_t) ([]bulk.Route, error) {
	if count > C.VERBENA_BULK_MAX_LINKS {
		return nil, invalid("%d routes; give 1 to %d", uint64(count), C.VERBENA_BULK_MAX_LINKS)
	}
	theirs, err := arrayAt(first, count)
	routes := make([]bulk.Route, len(theirs))
	for i, r := range theirs {
		if r.address == nil || r.reserved != [2]C.uint64_t{} {
			return nil, invalid("route %d needs an address, and zero in reserved", i)
		}
		routes[i] = bulk.Route{Address: C.GoString(r.address), Device: C.GoString(r.device)}
		if routes[i].LocalAddr, err = readLocalAddr(r.local_addr); err != nil {
			return nil, fmt.Errorf("route %d: %w", i, err)
		}
	}
	return routes, err
}

//export goBulkGetLinks
func goBulkGetLinks(h handle, first *C.verbena_bulk_link, capacity C.size_t, count *C.size_t) C.int {
	p, err := lookup[*bulkPeer](h)
	if err != nil {
		return status(err)
	}
	links := p.Links()
	if *count = C.size_t(len(links)); *count > capacity {
		return status(fmt.Errorf("%w: there are %d links, and room for %d", verbena.ErrTooLarge, len(links), capacity))
	}
	theirs, err := arrayAt(first, *count)
	for i := range theirs {
		link, out := &links[i], &theirs[i]
		*out = C.verbena_bulk_link{
			features: features(link.Info), conns: C.uint32_t(link.Conns), drops: C.uint32_t(link.Drops),
			bytes_written: C.uint64_t(link.BytesWritten), bytes_read: C.uint64_t(link.BytesRead),
		}
		setAddress(out.local_addr[:], link.Info.LocalAddr)
		setAddress(out.remote_addr[:], link.Info.RemoteAddr)
		setText(out.provider[:], string(link.Info.Provider))
		setText(out.device[:], link.Info.Device)
		setText(out.wire[:], string(link.Info.Wire))
		if link.Err != nil {
			setText(out.error[:], link.Err.Error())
		}
	}
	return status(err)
}

//export goBulkNextNotice
func goBulkNextNotice(h handle, micros C.int64_t, cancel handle, out *C.verbena_bulk_notice) C.int {
	p, err := lookup[*bulkPeer](h)
	if err != nil {
		return status(err)
	}
	return status(limit{micros, cancel}.run(func(ctx context.Context) error {
		notice, err := p.NextNotice(ctx)
		out.size = C.size_t(copy(ownBytes(&out.bytes), notice))
		return err
	}))
}

var _ [bulk.MaxNotice]C.uint8_t = C.verbena_bulk_notice{}.bytes
