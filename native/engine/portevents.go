//go:build native

package main

// #include <infiniband/verbs.h>
import "C"

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/verbena-rdma/verbena/internal/soft/device"
	"github.com/verbena-rdma/verbena/native/netdev"
)

// devicesMu guards these.
var (
	// watchers has each open context, and its port as the context's events have told it.
	watchers = make(map[*verbsContext]*netdev.Port)
	// linkChanges is open while any context is.
	linkChanges *os.File
)

func isPortEvent(kind uint32) bool {
	return kind == C.IBV_EVENT_PORT_ACTIVE || kind == C.IBV_EVENT_PORT_ERR || kind == C.IBV_EVENT_GID_CHANGE
}

// watchPort raises the events of ctx's port until unwatchPort.
func (ctx *verbsContext) watchPort() {
	devicesMu.Lock()
	defer devicesMu.Unlock()
	watchers[ctx] = ctx.device.Port()
	if linkChanges != nil {
		return
	}
	var err error
	if linkChanges, err = subscribeToLinks(); err != nil {
		debugf("ibv_open_device: port events will come only when the program queries the port: %v", err)
		return
	}
	go followLinks(linkChanges)
}

func (ctx *verbsContext) unwatchPort() {
	devicesMu.Lock()
	defer devicesMu.Unlock()
	if delete(watchers, ctx); len(watchers) == 0 && linkChanges != nil {
		_ = linkChanges.Close()
		linkChanges = nil
	}
}

func subscribeToLinks() (*os.File, error) {
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, unix.NETLINK_ROUTE)
	if err != nil {
		return nil, fmt.Errorf("open a netlink socket: %w", err)
	}
	const groups = unix.RTMGRP_LINK | unix.RTMGRP_IPV4_IFADDR | unix.RTMGRP_IPV6_IFADDR
	if err := unix.Bind(fd, &unix.SockaddrNetlink{Family: unix.AF_NETLINK, Groups: groups}); err != nil {
		_ = unix.Close(fd)
		return nil, fmt.Errorf("subscribe to changes of links: %w", err)
	}
	return os.NewFile(uintptr(fd), "netlink"), nil
}

// followLinks takes a message only as a sign that something has changed, so it may lose some.
func followLinks(changes *os.File) {
	const burst = 10 * time.Millisecond // a container's start changes much at once
	var message [1]byte
	read := func() bool {
		_, err := changes.Read(message[:])
		return err == nil || errors.Is(err, unix.ENOBUFS)
	}
	for read() {
		_ = changes.SetReadDeadline(time.Now().Add(burst))
		for read() {
		}
		_ = changes.SetReadDeadline(time.Time{})
		if _, err := listDevices(); err != nil {
			debugf("port events: %v", err)
		}
	}
}

// raisePortEvents tells each context what has changed. The caller holds devicesMu.
func raisePortEvents() {
	for ctx, before := range watchers {
		now := ctx.device.Port()
		watchers[ctx] = now
		raise := func(kind device.Event) { ctx.events.push(asyncEvent{kind: kind}) }
		if before.Active && !now.Active {
			raise(C.IBV_EVENT_PORT_ERR)
		} else if !before.Active && now.Active {
			raise(C.IBV_EVENT_PORT_ACTIVE)
		}
		if !slices.Equal(before.GIDs, now.GIDs) {
			raise(C.IBV_EVENT_GID_CHANGE)
		}
	}
}
