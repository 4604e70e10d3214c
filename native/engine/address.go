//go:build native

package main

// #include <infiniband/verbs.h>
import "C"

import (
	"errors"
	"fmt"
	"net/netip"
	"unsafe"

	"github.com/verbena-rdma/verbena/internal/soft/device"
	"github.com/verbena-rdma/verbena/native/netdev"
)

var errNoGID = errors.New("RoCE addresses a peer by its GID, and none was given; " +
	"give the program a GID index, as in ibv_rc_pingpong -g 1")

// addressOf returns the path from d that attr describes.
func (d *ibvDevice) addressOf(attr *C.struct_ibv_ah_attr) (device.Address, error) {
	if attr.is_global == 0 {
		return device.Address{}, errNoGID
	}
	local, err := d.GID(int(attr.grh.sgid_index))
	if err == nil && !local.IsValid() {
		err = fmt.Errorf("GID index %d is empty; ibv_devinfo -v lists those in use", attr.grh.sgid_index)
	}
	remote := d.Scoped(netip.AddrFrom16(attr.grh.dgid))
	return device.Address{Local: d.Source(local, remote), Remote: remote, TrafficClass: uint8(attr.grh.traffic_class)},
		errors.Join(err, checkPort(attr.port_num))
}

// describe is the reverse of addressOf. It reports whether a starts at d.
func (d *ibvDevice) describe(attr *C.struct_ibv_ah_attr, a device.Address) bool {
	attr.is_global, attr.port_num = 1, onlyPort
	attr.grh.dgid, attr.grh.traffic_class = a.Remote.As16(), C.uint8_t(a.TrafficClass)
	if given, _ := d.GID(int(attr.grh.sgid_index)); d.Source(given, a.Remote) == d.Scoped(a.Local) {
		return true
	}
	index, ok := d.IndexOf(a.Local)
	attr.grh.sgid_index = C.uint8_t(index)
	return ok
}

func ahOf(c *C.struct_ibv_ah) *device.AddressHandle { return objectOf[device.AddressHandle](c) }

//export verbenaCreateAH
func verbenaCreateAH(c *C.struct_ibv_pd, attr *C.struct_ibv_ah_attr, out **C.struct_ibv_ah) C.int {
	pd := pdOf(c)
	address, err := pd.context.device.addressOf(attr)
	if err != nil {
		return fail("ibv_create_ah", err)
	}
	ah, err := device.NewAddressHandle(address)
	if err != nil {
		return fail("ibv_create_ah", err)
	}
	pd.users.Add(1)
	*out = newHandle[C.struct_ibv_ah](ah)
	(*out).context, (*out).pd = c.context, c
	return 0
}

//export verbenaDestroyAH
func verbenaDestroyAH(c *C.struct_ibv_ah) C.int {
	pdOf(c.pd).users.Add(-1)
	freeHandle(c)
	return 0
}

//export verbenaReturnAddress
func verbenaReturnAddress(c *C.struct_ibv_context, port C.uint8_t, wc *C.struct_ibv_wc, grh *C.struct_ibv_grh,
	attr *C.struct_ibv_ah_attr,
) C.int {
	const verb = "ibv_init_ah_from_wc"
	if wc.wc_flags&C.IBV_WC_GRH == 0 {
		return fail(verb, errors.New("the completion is not of a received datagram"))
	}
	header, err := netdev.ParseHeader((*[40]byte)(unsafe.Pointer(grh)))
	if err = errors.Join(err, checkPort(port)); err != nil {
		return fail(verb, err)
	}
	*attr = C.struct_ibv_ah_attr{}
	attr.grh.hop_limit, attr.grh.flow_label = C.uint8_t(header.HopLimit), C.uint32_t(header.FlowLabel)
	back := device.Address{Local: header.Destination, Remote: header.Source, TrafficClass: header.TrafficClass}
	if d := deviceOf(c.device); !d.describe(attr, back) {
		return fail(verb, fmt.Errorf("the datagram was sent to %v, which is not on %s", back.Local, d.Name))
	}
	return 0
}
