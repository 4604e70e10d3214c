//go:build native

package main

// #include <rdma/rdma_cma.h>
import "C"

import (
	"syscall"
	"unsafe"

	"github.com/verbena-rdma/verbena/internal/roce/wire"
	"github.com/verbena-rdma/verbena/internal/soft/connect"
)

// useDatagrams puts a new id in the UDP port space.
func (id *cmID) useDatagrams() {
	id.c.id.ps, id.c.id.qp_type = C.RDMA_PS_UDP, C.IBV_QPT_UD
	id.options.Datagrams, id.params.QKey = true, C.RDMA_UDP_QKEY
}

// datagramQPAttr is the same for every state, as in Linux's cma_ib_init_qp_attr.
func (id *cmID) datagramQPAttr(attr *C.struct_ibv_qp_attr) (mask C.int) {
	attr.port_num, attr.qkey, id.gaveQKey = onlyPort, C.RDMA_UDP_QKEY, true
	return C.IBV_QP_STATE | C.IBV_QP_PKEY_INDEX | C.IBV_QP_PORT | C.IBV_QP_QKEY
}

// setDatagramParams is setParams where only the queue pair and the private data count.
func (id *cmID) setDatagramParams(param *C.struct_rdma_conn_param) error {
	qp := id.c.id.qp
	if id.params.PrivateData = nil; param != nil {
		id.params.QP, id.params.PrivateData = uint32(param.qp_num), privateData(param.private_data, param.private_data_len)
	}
	if qp != nil {
		id.params.QP = uint32(qp.qp_num)
	} else if param == nil && id.passive {
		return errNoParams
	}
	return nil
}

// lookupNotifier returns what passes on the end of the id's lookup, as Linux's cma_sidr_rep_handler
// does. It runs without the id's lock, so it takes what it needs now.
func (id *cmID) lookupNotifier() func(connect.Event) {
	ah, gaveQKey := id.addressTo(id.remote.Addr(), id.params.TrafficClass), id.gaveQKey
	return func(e connect.Event) {
		out := cmEvent{kind: C.RDMA_CM_EVENT_UNREACHABLE, status: int(e.Status), peer: e.Peer}
		switch {
		case e.Type == connect.Unreachable:
			if debugf("connection manager: %v", e.Err); e.Status == wire.SIDRSuccess { // there was no reply
				out.status = -int(syscall.ETIMEDOUT)
			}
		case e.Peer.QKey == 0, gaveQKey && e.Peer.QKey != C.RDMA_UDP_QKEY: // cma_set_qkey
			out.kind, out.status = C.RDMA_CM_EVENT_ADDR_ERROR, -int(syscall.EINVAL)
		default:
			out.kind, out.address = C.RDMA_CM_EVENT_ESTABLISHED, &ah
		}
		id.post(out)
	}
}

// describeDatagrams tells where the id's datagrams are to go, if the event says that.
func (e *cmEvent) describeDatagrams(c *C.struct_rdma_cm_event) {
	if param := (*C.struct_rdma_ud_param)(unsafe.Pointer(&c.param)); e.address != nil {
		param.ah_attr, param.qp_num, param.qkey = *e.address, C.uint32_t(e.peer.QP), C.uint32_t(e.peer.QKey)
	}
}
