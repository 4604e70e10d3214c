//go:build native

package main

// #include <infiniband/verbs.h>
import "C"

import (
	"fmt"
	"math"
	"math/bits"
	"os"
	"syscall"

	"github.com/verbena-rdma/verbena/internal/roce/rc"
	"github.com/verbena-rdma/verbena/internal/soft/device"
	"github.com/verbena-rdma/verbena/internal/soft/roceudp"
	"github.com/verbena-rdma/verbena/native/netdev"
)

const (
	onlyPort = 1

	maxObjects     = 1 << 20 // of each kind; memory is the real limit
	maxCompletions = 1<<22 - 1
)

func checkPort[N C.uint8_t | C.uint32_t](port N) error {
	if port != onlyPort {
		return fmt.Errorf("port %d: the device has only port %d", port, onlyPort)
	}
	return nil
}

//export verbenaQueryDevice
func verbenaQueryDevice(c *C.struct_ibv_context, attr *C.struct_ibv_device_attr) C.int {
	const depth, segments = device.MaxDepth, device.MaxSegments
	guid := deviceOf(c.device).guid()
	*attr = C.struct_ibv_device_attr{
		node_guid: guid, sys_image_guid: guid,
		vendor_id: netdev.VendorID,
		device_cap_flags: C.IBV_DEVICE_RC_RNR_NAK_GEN | C.IBV_DEVICE_SYS_IMAGE_GUID | C.IBV_DEVICE_SRQ_RESIZE |
			C.IBV_DEVICE_MEM_WINDOW | C.IBV_DEVICE_MEM_WINDOW_TYPE_2B | C.IBV_DEVICE_MEM_MGT_EXTENSIONS,
		atomic_cap:  C.IBV_ATOMIC_HCA,
		max_mr_size: math.MaxInt64, page_size_cap: ^C.uint64_t(os.Getpagesize() - 1),
		max_pd: maxObjects, max_mr: maxObjects, max_mw: maxObjects, max_ah: maxObjects,
		max_cq: maxObjects, max_cqe: maxCompletions,
		max_qp: roceudp.MaxQueuePairs, max_qp_wr: depth, max_sge: segments, max_sge_rd: segments,
		max_srq: maxObjects, max_srq_wr: depth, max_srq_sge: segments,
		max_qp_rd_atom: device.MaxRdAtomic, max_qp_init_rd_atom: device.MaxRdAtomic, max_res_rd_atom: device.MaxRdAtomic * roceudp.MaxQueuePairs,
		max_pkeys: 1, phys_port_cnt: 1, local_ca_ack_delay: 15,
	}
	setText(attr.fw_ver[:], netdev.FirmwareVersion)
	return 0
}

//export verbenaQueryPort
func verbenaQueryPort(c *C.struct_ibv_context, port C.uint8_t, attr *C.struct_ibv_port_attr) C.int {
	if err := checkPort(port); err != nil {
		return fail("ibv_query_port", err)
	}
	const physicalDisabled, physicalLinkUp = 3, 5
	if _, err := listDevices(); err != nil { // the link may have changed
		debugf("ibv_query_port: giving the last known state: %v", err)
	}
	d := deviceOf(c.device)
	state, rate := d.Port(), d.Rate(netdev.Machine)
	*attr = C.struct_ibv_port_attr{
		state: C.IBV_PORT_DOWN, phys_state: physicalDisabled,
		max_mtu: C.IBV_MTU_4096, active_mtu: mtuCode(state.MTU),
		gid_tbl_len: C.int(len(state.Table())), pkey_tbl_len: 1,
		port_cap_flags: netdev.PortCapabilities,
		max_msg_sz:     rc.MaxTransfer,
		max_vl_num:     1, active_width: C.uint8_t(rate.Width), active_speed: C.uint8_t(rate.Speed),
		link_layer: C.IBV_LINK_LAYER_ETHERNET, flags: C.IBV_QPF_GRH_REQUIRED,
	}
	if state.Active {
		attr.state, attr.phys_state = C.IBV_PORT_ACTIVE, physicalLinkUp
	}
	return 0
}

// mtuCode and mtuBytes convert an enum ibv_mtu, in which 1 is 256 bytes.
func mtuCode(bytes int) uint32 { return uint32(bits.Len(uint(bytes) >> 8)) }
func mtuBytes(code uint32) int { return 128 << code }

//export verbenaQueryGID
func verbenaQueryGID(c *C.struct_ibv_context, port, index C.uint32_t, entry *C.struct_ibv_gid_entry) C.int {
	d := deviceOf(c.device)
	addr, err := d.GID(int(index))
	if err == nil {
		err = checkPort(port)
	}
	if err != nil {
		return fail("ibv_query_gid", err)
	}
	if !addr.IsValid() {
		return C.int(syscall.ENODATA)
	}
	*entry = C.struct_ibv_gid_entry{
		gid: addr.As16(), gid_index: index, port_num: port,
		gid_type: C.IBV_GID_TYPE_ROCE_V2, ndev_ifindex: C.uint32_t(d.Index),
	}
	return 0
}
