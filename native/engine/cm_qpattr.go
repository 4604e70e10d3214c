//go:build native

package main

// #include <rdma/rdma_cma.h>
import "C"

import (
	"net/netip"

	"github.com/verbena-rdma/verbena/internal/soft/connect"
	"github.com/verbena-rdma/verbena/internal/soft/device"
)

// verbenaInitQPAttr gives what moves the id's queue pair to the state in attr, as
// Linux's cm_init_qp_init_attr, cm_init_qp_rtr_attr and cm_init_qp_rts_attr do.
//
//export verbenaInitQPAttr
func verbenaInitQPAttr(c *C.struct_rdma_cm_id, attr *C.struct_ibv_qp_attr, mask *C.int) C.int {
	return onID("rdma_init_qp_attr", c, func(id *cmID) error {
		if id.c.device == nil {
			return invalid("the id has no device yet")
		}
		state := attr.qp_state
		*attr = C.struct_ibv_qp_attr{qp_state: state}
		conn, known := id.qpAttr()
		switch {
		case id.options.Datagrams:
			*mask = id.datagramQPAttr(attr)
		case state == C.IBV_QPS_INIT, id.conn == nil:
			*mask = C.IBV_QP_STATE | C.IBV_QP_PKEY_INDEX | C.IBV_QP_PORT | C.IBV_QP_ACCESS_FLAGS
			attr.port_num, attr.qp_access_flags = onlyPort, id.access(conn, known)
		case !known:
			return invalid("only IBV_QPS_INIT has attributes before the peer's request or response, or after the end")
		case state == C.IBV_QPS_RTR:
			*mask = C.IBV_QP_STATE | C.IBV_QP_AV | C.IBV_QP_PATH_MTU | C.IBV_QP_DEST_QPN | C.IBV_QP_RQ_PSN |
				C.IBV_QP_MAX_DEST_RD_ATOMIC | C.IBV_QP_MIN_RNR_TIMER
			attr.ah_attr = id.addressTo(conn.Path.Remote.Addr(), conn.Peer.TrafficClass)
			attr.path_mtu, attr.dest_qp_num, attr.rq_psn = mtuCode(conn.Path.Info.MTU), C.uint32_t(conn.Peer.QP), C.uint32_t(conn.RecvPSN)
			attr.max_dest_rd_atomic = C.uint8_t(conn.Peer.InitiatorDepth)
		case state == C.IBV_QPS_RTS:
			*mask = C.IBV_QP_STATE | C.IBV_QP_SQ_PSN | C.IBV_QP_TIMEOUT | C.IBV_QP_RETRY_CNT | C.IBV_QP_RNR_RETRY |
				C.IBV_QP_MAX_QP_RD_ATOMIC
			attr.sq_psn, attr.max_rd_atomic = C.uint32_t(conn.SendPSN), C.uint8_t(conn.Peer.ResponderResources)
			attr.timeout, attr.retry_cnt = C.uint8_t(conn.Peer.AckTimeout), C.uint8_t(conn.Peer.Retries)
			attr.rnr_retry = C.uint8_t(conn.Peer.RNRRetries)
		default:
			return invalid("state %d is not INIT, RTR or RTS", state)
		}
		return nil
	})
}

func (id *cmID) addressTo(remote netip.Addr, trafficClass uint8) C.struct_ibv_ah_attr {
	return C.struct_ibv_ah_attr{is_global: 1, port_num: onlyPort, grh: C.struct_ibv_global_route{
		dgid: remote.As16(), sgid_index: C.uint8_t(id.gidIndex), hop_limit: cmHopLimit, traffic_class: C.uint8_t(trafficClass),
	}}
}

// qpAttr returns the connection's attributes, with this end's parameters in place of the
// peer's wherever this end decides. They are known from the peer's REQ or REP until the end.
func (id *cmID) qpAttr() (attr connect.QPAttr, known bool) {
	if id.conn == nil {
		return attr, false
	}
	attr, known = id.conn.QPAttr()
	peer, own := &attr.Peer, id.params
	if !id.passive {
		peer.Retries, peer.TrafficClass = own.Retries, own.TrafficClass
	}
	if !id.passive || id.ownAckTimeout {
		peer.AckTimeout = own.AckTimeout
	}
	if id.accepted {
		peer.InitiatorDepth, peer.ResponderResources = own.ResponderResources, own.InitiatorDepth
	}
	peer.InitiatorDepth, peer.ResponderResources = min(peer.InitiatorDepth, device.MaxRdAtomic), min(peer.ResponderResources, device.MaxRdAtomic)
	return attr, known
}

// access is none without a connection, and includes reads and atomics only if the peer may send any.
func (id *cmID) access(conn connect.QPAttr, known bool) C.uint {
	switch {
	case id.conn == nil:
		return 0
	case known && conn.Peer.InitiatorDepth == 0, !known && id.params.ResponderResources == 0:
		return C.IBV_ACCESS_REMOTE_WRITE
	}
	return C.IBV_ACCESS_REMOTE_WRITE | C.IBV_ACCESS_REMOTE_READ | C.IBV_ACCESS_REMOTE_ATOMIC
}
