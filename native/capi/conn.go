//go:build native

package main

// #include "verbena.h"
import "C"

import (
	"context"
	"fmt"
	"math"
	"net/netip"
	"time"
	"unsafe"

	"github.com/verbena-rdma/verbena"
)

type listener struct{ *verbena.Listener }

func (*listener) kind() kind     { return kindListener }
func (l *listener) close() error { return l.Close() }

type connection struct{ *verbena.Conn }

func (*connection) kind() kind     { return kindConn }
func (c *connection) close() error { return c.Close() }

func readOptions(theirs *C.verbena_options) (cfg verbena.Config, err error) {
	if theirs == nil {
		return cfg, nil
	}
	var o C.verbena_options
	if err := readStruct(&o, theirs, firstOptionsSize); err != nil {
		return cfg, err
	}
	switch {
	case o.traffic_class > math.MaxUint8:
		return cfg, invalid("traffic_class is %d; use 0 to 255", o.traffic_class)
	case o.partition_key > math.MaxUint16 || o.service_level > math.MaxUint8:
		return cfg, invalid("partition_key is %#x and service_level %d; a key has 16 bits, and a level is 0 to 15", o.partition_key, o.service_level)
	case o.flags&^(C.VERBENA_LISTEN_TCP|C.VERBENA_NO_ROCE) != 0:
		return cfg, invalid("flags is %#x; use VERBENA_LISTEN_TCP and VERBENA_NO_ROCE", o.flags)
	case o.peer_timeout_us < 0:
		return cfg, invalid("peer_timeout_us is negative; use 0 for the default")
	case o.key_file != nil && o.key != nil:
		return cfg, invalid("set key_file or key, not both")
	case o.key != nil:
		cfg.Key = C.GoBytes(unsafe.Pointer(o.key), verbena.KeySize)
	case o.key_file != nil:
		if cfg.Key, err = verbena.ReadKeyFile(C.GoString(o.key_file)); err != nil {
			return cfg, fmt.Errorf("key_file: %w", err)
		}
	}
	if cfg.LocalAddr, err = readLocalAddr(o.local_addr); err != nil {
		return cfg, err
	}
	return verbena.Config{
		LocalAddr:    cfg.LocalAddr,
		Key:          cfg.Key,
		Provider:     verbena.Provider(C.GoString(o.provider)),
		Device:       C.GoString(o.device),
		Wire:         verbena.Wire(C.GoString(o.wire)),
		PeerTimeout:  time.Duration(min(int64(o.peer_timeout_us), longestTimeout.Microseconds())) * time.Microsecond,
		MaxMessage:   length(o.max_message),
		MTU:          int(o.mtu),
		TrafficClass: uint8(o.traffic_class),
		PartitionKey: uint16(o.partition_key),
		ServiceLevel: uint8(o.service_level),
		ListenTCP:    o.flags&C.VERBENA_LISTEN_TCP != 0,
		NoRoCE:       o.flags&C.VERBENA_NO_ROCE != 0,
	}, nil
}

func readLocalAddr(theirs *C.char) (netip.Addr, error) {
	text := C.GoString(theirs)
	addr, err := netip.ParseAddr(text)
	if err != nil && text != "" {
		return addr, invalid("the local address is %q; give an IP address with no port", text)
	}
	return addr, nil
}

func features(about verbena.Info) (all C.uint64_t) {
	for feature, has := range map[C.uint64_t]bool{
		C.VERBENA_HAS_ATOMICS: about.Atomics, C.VERBENA_HAS_IMMEDIATES: about.Immediates, C.VERBENA_HAS_READS: about.Reads,
		C.VERBENA_CONFIRMS_DELIVERY: about.ConfirmsDelivery, C.VERBENA_WAITS_FOR_RECEIVER: about.WaitsForReceiver,
		C.VERBENA_ENCRYPTED: about.Encrypted,
	} {
		if has {
			all |= feature
		}
	}
	return all
}

//export goListen
func goListen(address *C.char, options *C.verbena_options, out *handle) C.int {
	cfg, err := readOptions(options)
	if err != nil {
		return status(err)
	}
	ln, err := cfg.Listen(C.GoString(address))
	if err == nil {
		*out = newHandle(&listener{ln})
	}
	return status(err)
}

//export goAccept
func goAccept(h handle, micros C.int64_t, cancel handle, out *handle) C.int {
	ln, err := lookup[*listener](h)
	if err != nil {
		return status(err)
	}
	return status(limit{micros, cancel}.connect(func(ctx context.Context) error {
		conn, err := ln.Accept(ctx)
		if err == nil {
			*out = newHandle(&connection{conn})
		}
		return err
	}))
}

//export goDial
func goDial(address *C.char, options *C.verbena_options, micros C.int64_t, cancel handle, out *handle) C.int {
	cfg, err := readOptions(options)
	if err != nil {
		return status(err)
	}
	return status(limit{micros, cancel}.connect(func(ctx context.Context) error {
		conn, err := cfg.Dial(ctx, C.GoString(address))
		if err == nil {
			*out = newHandle(&connection{conn})
		}
		return err
	}))
}

//export goGetInfo
func goGetInfo(h handle, out *C.verbena_info) C.int {
	e, err := find(h)
	if err != nil {
		return status(err)
	}
	var about verbena.Info
	switch o := e.object.(type) {
	case *listener:
		about.LocalAddr = o.Addr()
	case *ringListener:
		about.LocalAddr = o.Addr()
	case *bulkListener:
		about.LocalAddr = o.Addr()
	case *bulkPeer:
		about.RemoteAddr = o.Addr()
	case *connection:
		about = o.Info()
	case *ringEnd:
		about = o.ring.Info()
	default:
		return status(wrongKind(h, "connection, a ring or a listener, or a bulk peer"))
	}
	if e.closing.Load() {
		return status(closedError(h))
	}
	info := C.verbena_info{max_message: C.size_t(about.MaxMessage), mtu: C.size_t(about.MTU), features: features(about)}
	setAddress(info.local_addr[:], about.LocalAddr)
	setAddress(info.remote_addr[:], about.RemoteAddr)
	setText(info.provider[:], string(about.Provider))
	setText(info.device[:], about.Device)
	setText(info.wire[:], string(about.Wire))
	return status(writeStruct(out, &info, firstInfoSize))
}

//export goSend
func goSend(h handle, data unsafe.Pointer, size C.size_t, micros C.int64_t, cancel handle) C.int {
	conn, err := lookup[*connection](h)
	if err != nil {
		return status(err)
	}
	message, err := bytesAt(data, size)
	if err != nil {
		return status(err)
	}
	return status(limit{micros, cancel}.run(func(ctx context.Context) error { return conn.Send(ctx, message) }))
}

//export goRecv
func goRecv(h handle, data unsafe.Pointer, capacity C.size_t, micros C.int64_t, cancel handle, size *C.size_t) C.int {
	conn, err := lookup[*connection](h)
	if err != nil {
		return status(err)
	}
	buffer, err := bytesAt(data, capacity)
	if err != nil {
		return status(err)
	}
	return status(limit{micros, cancel}.run(func(ctx context.Context) error {
		n, err := conn.Recv(ctx, buffer)
		*size = C.size_t(n)
		return err
	}))
}
