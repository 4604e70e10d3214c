// Code generated from the rdma-core headers by ./gen. DO NOT EDIT.

//go:build linux && (amd64 || arm64)

package abi

import (
	"structs"
	"unsafe"
)

const (
	IBV_TRANSPORT_IB               = 0
	IBV_TRANSPORT_IWARP            = 1
	IBV_ATOMIC_NONE                = 0
	IBV_ATOMIC_HCA                 = 1
	IBV_DEVICE_MEM_MGT_EXTENSIONS  = 2097152
	IBV_PORT_DOWN                  = 1
	IBV_PORT_INIT                  = 2
	IBV_PORT_ARMED                 = 3
	IBV_PORT_ACTIVE                = 4
	IBV_LINK_LAYER_INFINIBAND      = 1
	IBV_LINK_LAYER_ETHERNET        = 2
	IBV_QPF_GRH_REQUIRED           = 1
	IBV_GID_TYPE_IB                = 0
	IBV_GID_TYPE_ROCE_V1           = 1
	IBV_GID_TYPE_ROCE_V2           = 2
	IBV_MTU_256                    = 1
	IBV_ACCESS_LOCAL_WRITE         = 1
	IBV_ACCESS_REMOTE_WRITE        = 2
	IBV_ACCESS_REMOTE_READ         = 4
	IBV_ACCESS_REMOTE_ATOMIC       = 8
	IBV_QPT_RC                     = 2
	IBV_QPS_RESET                  = 0
	IBV_QPS_INIT                   = 1
	IBV_QPS_RTR                    = 2
	IBV_QPS_RTS                    = 3
	IBV_QPS_SQD                    = 4
	IBV_QPS_ERR                    = 6
	IBV_QP_STATE                   = 1
	IBV_QP_ACCESS_FLAGS            = 8
	IBV_QP_PKEY_INDEX              = 16
	IBV_QP_PORT                    = 32
	IBV_QP_AV                      = 128
	IBV_QP_PATH_MTU                = 256
	IBV_QP_TIMEOUT                 = 512
	IBV_QP_RETRY_CNT               = 1024
	IBV_QP_RNR_RETRY               = 2048
	IBV_QP_RQ_PSN                  = 4096
	IBV_QP_MAX_QP_RD_ATOMIC        = 8192
	IBV_QP_MIN_RNR_TIMER           = 32768
	IBV_QP_SQ_PSN                  = 65536
	IBV_QP_MAX_DEST_RD_ATOMIC      = 131072
	IBV_QP_DEST_QPN                = 1048576
	IBV_WR_RDMA_WRITE              = 0
	IBV_WR_RDMA_WRITE_WITH_IMM     = 1
	IBV_WR_SEND                    = 2
	IBV_WR_SEND_WITH_IMM           = 3
	IBV_WR_RDMA_READ               = 4
	IBV_WR_ATOMIC_CMP_AND_SWP      = 5
	IBV_WR_ATOMIC_FETCH_AND_ADD    = 6
	IBV_WR_SEND_WITH_INV           = 9
	IBV_SEND_FENCE                 = 1
	IBV_SEND_SIGNALED              = 2
	IBV_SEND_INLINE                = 8
	IBV_WC_RECV                    = 128
	IBV_WC_RECV_RDMA_WITH_IMM      = 129
	IBV_WC_WITH_IMM                = 2
	IBV_WC_WITH_INV                = 8
	IBV_WC_SUCCESS                 = 0
	IBV_WC_LOC_LEN_ERR             = 1
	IBV_WC_LOC_PROT_ERR            = 4
	IBV_WC_WR_FLUSH_ERR            = 5
	IBV_WC_BAD_RESP_ERR            = 7
	IBV_WC_LOC_ACCESS_ERR          = 8
	IBV_WC_REM_INV_REQ_ERR         = 9
	IBV_WC_REM_ACCESS_ERR          = 10
	IBV_WC_REM_OP_ERR              = 11
	IBV_WC_RETRY_EXC_ERR           = 12
	IBV_WC_RNR_RETRY_EXC_ERR       = 13
	IBV_EVENT_CQ_ERR               = 0
	IBV_EVENT_QP_FATAL             = 1
	IBV_EVENT_QP_REQ_ERR           = 2
	IBV_EVENT_QP_ACCESS_ERR        = 3
	IBV_EVENT_DEVICE_FATAL         = 8
	IBV_EVENT_PORT_ERR             = 10
	IBV_PATH_FLAG_GMP              = 1
	IBV_PATH_FLAG_PRIMARY          = 2
	IBV_PATH_FLAG_BIDIRECTIONAL    = 40
	IBV_PATH_RECORD_REVERSIBLE     = 128
	RDMA_PS_TCP                    = 262
	RDMA_OPTION_ID                 = 0
	RDMA_OPTION_ID_TOS             = 0
	RDMA_OPTION_ID_REUSEADDR       = 1
	RDMA_OPTION_ID_AFONLY          = 2
	RDMA_OPTION_IB                 = 1
	RDMA_OPTION_IB_PATH            = 1
	RDMA_CM_EVENT_ADDR_RESOLVED    = 0
	RDMA_CM_EVENT_ADDR_ERROR       = 1
	RDMA_CM_EVENT_ROUTE_RESOLVED   = 2
	RDMA_CM_EVENT_CONNECT_REQUEST  = 4
	RDMA_CM_EVENT_CONNECT_RESPONSE = 5
	RDMA_CM_EVENT_UNREACHABLE      = 7
	RDMA_CM_EVENT_REJECTED         = 8
	RDMA_CM_EVENT_ESTABLISHED      = 9
	RDMA_CM_EVENT_DISCONNECTED     = 10
	RDMA_CM_EVENT_DEVICE_REMOVAL   = 11
)

// Device is struct ibv_device.
type Device struct {
	_         structs.HostLayout
	_         [20]byte
	Transport int32    // transport_type
	Name      [64]byte // name
}

// Context is struct ibv_context.
type Context struct {
	_           structs.HostLayout
	Device      *Device // device
	_           [88]byte
	PollCQ      uintptr // ops.poll_cq
	ReqNotifyCQ uintptr // ops.req_notify_cq
	_           [96]byte
	PostSend    uintptr // ops.post_send
	PostRecv    uintptr // ops.post_recv
	_           [44]byte
	AsyncFD     int32 // async_fd
	CompVectors int32 // num_comp_vectors
}

// DeviceAttr is struct ibv_device_attr.
type DeviceAttr struct {
	_               structs.HostLayout
	_               [96]byte
	Vendor          uint32 // vendor_id
	_               [12]byte
	MaxWR           int32  // max_qp_wr
	CapFlags        uint32 // device_cap_flags
	MaxSGE          int32  // max_sge
	MaxReadSGE      int32  // max_sge_rd
	_               [4]byte
	MaxCQE          int32 // max_cqe
	_               [8]byte
	MaxQPRdAtom     int32 // max_qp_rd_atom
	_               [8]byte
	MaxQPInitRdAtom int32 // max_qp_init_rd_atom
	_               [4]byte
	AtomicCap       uint32 // atomic_cap
	_               [59]byte
	Ports           uint8 // phys_port_cnt
	_               [4]byte
}

// PortAttr is struct ibv_port_attr.
type PortAttr struct {
	_          structs.HostLayout
	State      uint32 // state
	_          [4]byte
	ActiveMTU  uint32 // active_mtu
	_          [8]byte
	MaxMessage uint32 // max_msg_sz
	_          [8]byte
	PKeys      uint16 // pkey_tbl_len
	LID        uint16 // lid
	_          [10]byte
	LinkLayer  uint8 // link_layer
	Flags      uint8 // flags
	_          [4]byte
}

// GIDEntry is struct ibv_gid_entry.
type GIDEntry struct {
	_     structs.HostLayout
	GID   [16]byte // gid
	Index uint32   // gid_index
	Port  uint32   // port_num
	Type  uint32   // gid_type
	_     [4]byte
}

// AsyncEvent is struct ibv_async_event.
type AsyncEvent struct {
	_       structs.HostLayout
	Element uintptr // element.qp
	Type    uint32  // event_type
	_       [4]byte
}

// Port points to element.port_num, which is in a union.
func (s *AsyncEvent) Port() *int32 { return (*int32)(unsafe.Add(unsafe.Pointer(s), 0)) }

// PD is struct ibv_pd.
type PD struct {
	_       structs.HostLayout
	Context *Context // context
}

// MR is struct ibv_mr.
type MR struct {
	_    structs.HostLayout
	_    [36]byte
	LKey uint32 // lkey
	RKey uint32 // rkey
}

// CompChannel is struct ibv_comp_channel.
type CompChannel struct {
	_  structs.HostLayout
	_  [8]byte
	FD int32 // fd
}

// CQ is struct ibv_cq.
type CQ struct {
	_    structs.HostLayout
	_    [28]byte
	Size int32 // cqe
}

// QP is struct ibv_qp.
type QP struct {
	_      structs.HostLayout
	_      [52]byte
	Number uint32 // qp_num
}

// QPInitAttr is struct ibv_qp_init_attr.
type QPInitAttr struct {
	_          structs.HostLayout
	_          [8]byte
	SendCQ     *CQ // send_cq
	RecvCQ     *CQ // recv_cq
	_          [8]byte
	MaxSendWR  uint32 // cap.max_send_wr
	MaxRecvWR  uint32 // cap.max_recv_wr
	MaxSendSGE uint32 // cap.max_send_sge
	MaxRecvSGE uint32 // cap.max_recv_sge
	MaxInline  uint32 // cap.max_inline_data
	Type       uint32 // qp_type
	_          [8]byte
}

// QPAttr is struct ibv_qp_attr.
type QPAttr struct {
	_               structs.HostLayout
	State           uint32 // qp_state
	_               [4]byte
	PathMTU         uint32 // path_mtu
	_               [8]byte
	RecvPSN         uint32 // rq_psn
	SendPSN         uint32 // sq_psn
	DestQP          uint32 // dest_qp_num
	Access          uint32 // qp_access_flags
	_               [20]byte
	DestGID         [16]byte // ah_attr.grh.dgid
	_               [4]byte
	GIDIndex        uint8 // ah_attr.grh.sgid_index
	HopLimit        uint8 // ah_attr.grh.hop_limit
	TrafficClass    uint8 // ah_attr.grh.traffic_class
	_               [1]byte
	DestLID         uint16 // ah_attr.dlid
	ServiceLevel    uint8  // ah_attr.sl
	_               [2]byte
	IsGlobal        uint8 // ah_attr.is_global
	PathPort        uint8 // ah_attr.port_num
	_               [33]byte
	PKeyIndex       uint16 // pkey_index
	_               [4]byte
	MaxRdAtomic     uint8 // max_rd_atomic
	MaxDestRdAtomic uint8 // max_dest_rd_atomic
	MinRNRTimer     uint8 // min_rnr_timer
	Port            uint8 // port_num
	AckTimeout      uint8 // timeout
	Retries         uint8 // retry_cnt
	RNRRetries      uint8 // rnr_retry
	_               [11]byte
}

// SGE is struct ibv_sge.
type SGE struct {
	_    structs.HostLayout
	Addr uint64 // addr
	Len  uint32 // length
	LKey uint32 // lkey
}

// SendWR is struct ibv_send_wr.
type SendWR struct {
	_          structs.HostLayout
	ID         uint64  // wr_id
	Next       uintptr // next
	SGEs       uintptr // sg_list
	NumSGE     int32   // num_sge
	Opcode     uint32  // opcode
	Flags      uint32  // send_flags
	Imm        uint32  // imm_data
	RemoteAddr uint64  // wr.atomic.remote_addr
	CompareAdd uint64  // wr.atomic.compare_add
	Swap       uint64  // wr.atomic.swap
	AtomicRKey uint32  // wr.atomic.rkey
	_          [60]byte
}

// RKey points to wr.rdma.rkey, which is in a union.
func (s *SendWR) RKey() *uint32 { return (*uint32)(unsafe.Add(unsafe.Pointer(s), 48)) }

// RecvWR is struct ibv_recv_wr.
type RecvWR struct {
	_      structs.HostLayout
	ID     uint64  // wr_id
	Next   uintptr // next
	SGEs   uintptr // sg_list
	NumSGE int32   // num_sge
	_      [4]byte
}

// WC is struct ibv_wc.
type WC struct {
	_         structs.HostLayout
	ID        uint64 // wr_id
	Status    uint32 // status
	Opcode    uint32 // opcode
	VendorErr uint32 // vendor_err
	Len       uint32 // byte_len
	Imm       uint32 // imm_data
	_         [8]byte
	Flags     uint32 // wc_flags
	_         [8]byte
}

// PathRec is struct ibv_sa_path_rec.
type PathRec struct {
	_            structs.HostLayout
	DestGID      [16]byte // dgid
	SourceGID    [16]byte // sgid
	DestLID      [2]byte  // dlid
	SourceLID    [2]byte  // slid
	_            [4]byte
	FlowLabel    [4]byte // flow_label
	HopLimit     uint8   // hop_limit
	TrafficClass uint8   // traffic_class
	_            [8]byte
	PKey         [2]byte // pkey
	SL           uint8   // sl
	_            [1]byte
	MTU          uint8 // mtu
	_            [1]byte
	Rate         uint8 // rate
	_            [1]byte
	Lifetime     uint8 // packet_life_time
}

// PathData is struct ibv_path_data.
type PathData struct {
	_            structs.HostLayout
	Flags        uint32 // flags
	_            [12]byte
	DestGID      [16]byte // path.dgid
	SourceGID    [16]byte // path.sgid
	DestLID      [2]byte  // path.dlid
	SourceLID    [2]byte  // path.slid
	FlowAndHops  [4]byte  // path.flowlabel_hoplimit
	TrafficClass uint8    // path.tclass
	Reversible   uint8    // path.reversible_numpath
	PKey         [2]byte  // path.pkey
	SL           [2]byte  // path.qosclass_sl
	MTU          uint8    // path.mtu
	Rate         uint8    // path.rate
	Lifetime     uint8    // path.packetlifetime
	_            [7]byte
}

// EventChannel is struct rdma_event_channel.
type EventChannel struct {
	_  structs.HostLayout
	FD int32 // fd
}

// CMID is struct rdma_cm_id.
type CMID struct {
	_       structs.HostLayout
	Context *Context // verbs
	_       [24]byte
	Local   [128]byte // route.addr.src_storage
	Remote  [128]byte // route.addr.dst_storage
	_       [40]byte
	Path    *PathRec // route.path_rec
	_       [12]byte
	Port    uint8 // port_num
}

// ConnParam is struct rdma_conn_param.
type ConnParam struct {
	_                  structs.HostLayout
	PrivateData        *byte // private_data
	PrivateLen         uint8 // private_data_len
	ResponderResources uint8 // responder_resources
	InitiatorDepth     uint8 // initiator_depth
	FlowControl        uint8 // flow_control
	Retries            uint8 // retry_count
	RNRRetries         uint8 // rnr_retry_count
	_                  [2]byte
	QP                 uint32 // qp_num
	_                  [4]byte
}

// CMEvent is struct rdma_cm_event.
type CMEvent struct {
	_        structs.HostLayout
	ID       *CMID     // id
	Listener *CMID     // listen_id
	Type     uint32    // event
	Status   int32     // status
	Conn     ConnParam // param.conn
}

// These compile only if Go's layout is the C compiler's.
var (
	_ [20]byte  = [unsafe.Offsetof(Device{}.Transport)]byte{}
	_ [4]byte   = [unsafe.Sizeof(Device{}.Transport)]byte{}
	_ [24]byte  = [unsafe.Offsetof(Device{}.Name)]byte{}
	_ [64]byte  = [unsafe.Sizeof(Device{}.Name)]byte{}
	_ [0]byte   = [unsafe.Offsetof(Context{}.Device)]byte{}
	_ [8]byte   = [unsafe.Sizeof(Context{}.Device)]byte{}
	_ [96]byte  = [unsafe.Offsetof(Context{}.PollCQ)]byte{}
	_ [8]byte   = [unsafe.Sizeof(Context{}.PollCQ)]byte{}
	_ [104]byte = [unsafe.Offsetof(Context{}.ReqNotifyCQ)]byte{}
	_ [8]byte   = [unsafe.Sizeof(Context{}.ReqNotifyCQ)]byte{}
	_ [208]byte = [unsafe.Offsetof(Context{}.PostSend)]byte{}
	_ [8]byte   = [unsafe.Sizeof(Context{}.PostSend)]byte{}
	_ [216]byte = [unsafe.Offsetof(Context{}.PostRecv)]byte{}
	_ [8]byte   = [unsafe.Sizeof(Context{}.PostRecv)]byte{}
	_ [268]byte = [unsafe.Offsetof(Context{}.AsyncFD)]byte{}
	_ [4]byte   = [unsafe.Sizeof(Context{}.AsyncFD)]byte{}
	_ [272]byte = [unsafe.Offsetof(Context{}.CompVectors)]byte{}
	_ [4]byte   = [unsafe.Sizeof(Context{}.CompVectors)]byte{}
	_ [96]byte  = [unsafe.Offsetof(DeviceAttr{}.Vendor)]byte{}
	_ [4]byte   = [unsafe.Sizeof(DeviceAttr{}.Vendor)]byte{}
	_ [112]byte = [unsafe.Offsetof(DeviceAttr{}.MaxWR)]byte{}
	_ [4]byte   = [unsafe.Sizeof(DeviceAttr{}.MaxWR)]byte{}
	_ [116]byte = [unsafe.Offsetof(DeviceAttr{}.CapFlags)]byte{}
	_ [4]byte   = [unsafe.Sizeof(DeviceAttr{}.CapFlags)]byte{}
	_ [120]byte = [unsafe.Offsetof(DeviceAttr{}.MaxSGE)]byte{}
	_ [4]byte   = [unsafe.Sizeof(DeviceAttr{}.MaxSGE)]byte{}
	_ [124]byte = [unsafe.Offsetof(DeviceAttr{}.MaxReadSGE)]byte{}
	_ [4]byte   = [unsafe.Sizeof(DeviceAttr{}.MaxReadSGE)]byte{}
	_ [132]byte = [unsafe.Offsetof(DeviceAttr{}.MaxCQE)]byte{}
	_ [4]byte   = [unsafe.Sizeof(DeviceAttr{}.MaxCQE)]byte{}
	_ [144]byte = [unsafe.Offsetof(DeviceAttr{}.MaxQPRdAtom)]byte{}
	_ [4]byte   = [unsafe.Sizeof(DeviceAttr{}.MaxQPRdAtom)]byte{}
	_ [156]byte = [unsafe.Offsetof(DeviceAttr{}.MaxQPInitRdAtom)]byte{}
	_ [4]byte   = [unsafe.Sizeof(DeviceAttr{}.MaxQPInitRdAtom)]byte{}
	_ [164]byte = [unsafe.Offsetof(DeviceAttr{}.AtomicCap)]byte{}
	_ [4]byte   = [unsafe.Sizeof(DeviceAttr{}.AtomicCap)]byte{}
	_ [227]byte = [unsafe.Offsetof(DeviceAttr{}.Ports)]byte{}
	_ [1]byte   = [unsafe.Sizeof(DeviceAttr{}.Ports)]byte{}
	_ [232]byte = [unsafe.Sizeof(DeviceAttr{})]byte{}
	_ [0]byte   = [unsafe.Offsetof(PortAttr{}.State)]byte{}
	_ [4]byte   = [unsafe.Sizeof(PortAttr{}.State)]byte{}
	_ [8]byte   = [unsafe.Offsetof(PortAttr{}.ActiveMTU)]byte{}
	_ [4]byte   = [unsafe.Sizeof(PortAttr{}.ActiveMTU)]byte{}
	_ [20]byte  = [unsafe.Offsetof(PortAttr{}.MaxMessage)]byte{}
	_ [4]byte   = [unsafe.Sizeof(PortAttr{}.MaxMessage)]byte{}
	_ [32]byte  = [unsafe.Offsetof(PortAttr{}.PKeys)]byte{}
	_ [2]byte   = [unsafe.Sizeof(PortAttr{}.PKeys)]byte{}
	_ [34]byte  = [unsafe.Offsetof(PortAttr{}.LID)]byte{}
	_ [2]byte   = [unsafe.Sizeof(PortAttr{}.LID)]byte{}
	_ [46]byte  = [unsafe.Offsetof(PortAttr{}.LinkLayer)]byte{}
	_ [1]byte   = [unsafe.Sizeof(PortAttr{}.LinkLayer)]byte{}
	_ [47]byte  = [unsafe.Offsetof(PortAttr{}.Flags)]byte{}
	_ [1]byte   = [unsafe.Sizeof(PortAttr{}.Flags)]byte{}
	_ [52]byte  = [unsafe.Sizeof(PortAttr{})]byte{}
	_ [0]byte   = [unsafe.Offsetof(GIDEntry{}.GID)]byte{}
	_ [16]byte  = [unsafe.Sizeof(GIDEntry{}.GID)]byte{}
	_ [16]byte  = [unsafe.Offsetof(GIDEntry{}.Index)]byte{}
	_ [4]byte   = [unsafe.Sizeof(GIDEntry{}.Index)]byte{}
	_ [20]byte  = [unsafe.Offsetof(GIDEntry{}.Port)]byte{}
	_ [4]byte   = [unsafe.Sizeof(GIDEntry{}.Port)]byte{}
	_ [24]byte  = [unsafe.Offsetof(GIDEntry{}.Type)]byte{}
	_ [4]byte   = [unsafe.Sizeof(GIDEntry{}.Type)]byte{}
	_ [32]byte  = [unsafe.Sizeof(GIDEntry{})]byte{}
	_ [0]byte   = [unsafe.Offsetof(AsyncEvent{}.Element)]byte{}
	_ [8]byte   = [unsafe.Sizeof(AsyncEvent{}.Element)]byte{}
	_ [4]byte   = [unsafe.Sizeof(int32(0))]byte{}
	_ [8]byte   = [unsafe.Offsetof(AsyncEvent{}.Type)]byte{}
	_ [4]byte   = [unsafe.Sizeof(AsyncEvent{}.Type)]byte{}
	_ [16]byte  = [unsafe.Sizeof(AsyncEvent{})]byte{}
	_ [0]byte   = [unsafe.Offsetof(PD{}.Context)]byte{}
	_ [8]byte   = [unsafe.Sizeof(PD{}.Context)]byte{}
	_ [36]byte  = [unsafe.Offsetof(MR{}.LKey)]byte{}
	_ [4]byte   = [unsafe.Sizeof(MR{}.LKey)]byte{}
	_ [40]byte  = [unsafe.Offsetof(MR{}.RKey)]byte{}
	_ [4]byte   = [unsafe.Sizeof(MR{}.RKey)]byte{}
	_ [8]byte   = [unsafe.Offsetof(CompChannel{}.FD)]byte{}
	_ [4]byte   = [unsafe.Sizeof(CompChannel{}.FD)]byte{}
	_ [28]byte  = [unsafe.Offsetof(CQ{}.Size)]byte{}
	_ [4]byte   = [unsafe.Sizeof(CQ{}.Size)]byte{}
	_ [52]byte  = [unsafe.Offsetof(QP{}.Number)]byte{}
	_ [4]byte   = [unsafe.Sizeof(QP{}.Number)]byte{}
	_ [8]byte   = [unsafe.Offsetof(QPInitAttr{}.SendCQ)]byte{}
	_ [8]byte   = [unsafe.Sizeof(QPInitAttr{}.SendCQ)]byte{}
	_ [16]byte  = [unsafe.Offsetof(QPInitAttr{}.RecvCQ)]byte{}
	_ [8]byte   = [unsafe.Sizeof(QPInitAttr{}.RecvCQ)]byte{}
	_ [32]byte  = [unsafe.Offsetof(QPInitAttr{}.MaxSendWR)]byte{}
	_ [4]byte   = [unsafe.Sizeof(QPInitAttr{}.MaxSendWR)]byte{}
	_ [36]byte  = [unsafe.Offsetof(QPInitAttr{}.MaxRecvWR)]byte{}
	_ [4]byte   = [unsafe.Sizeof(QPInitAttr{}.MaxRecvWR)]byte{}
	_ [40]byte  = [unsafe.Offsetof(QPInitAttr{}.MaxSendSGE)]byte{}
	_ [4]byte   = [unsafe.Sizeof(QPInitAttr{}.MaxSendSGE)]byte{}
	_ [44]byte  = [unsafe.Offsetof(QPInitAttr{}.MaxRecvSGE)]byte{}
	_ [4]byte   = [unsafe.Sizeof(QPInitAttr{}.MaxRecvSGE)]byte{}
	_ [48]byte  = [unsafe.Offsetof(QPInitAttr{}.MaxInline)]byte{}
	_ [4]byte   = [unsafe.Sizeof(QPInitAttr{}.MaxInline)]byte{}
	_ [52]byte  = [unsafe.Offsetof(QPInitAttr{}.Type)]byte{}
	_ [4]byte   = [unsafe.Sizeof(QPInitAttr{}.Type)]byte{}
	_ [64]byte  = [unsafe.Sizeof(QPInitAttr{})]byte{}
	_ [0]byte   = [unsafe.Offsetof(QPAttr{}.State)]byte{}
	_ [4]byte   = [unsafe.Sizeof(QPAttr{}.State)]byte{}
	_ [8]byte   = [unsafe.Offsetof(QPAttr{}.PathMTU)]byte{}
	_ [4]byte   = [unsafe.Sizeof(QPAttr{}.PathMTU)]byte{}
	_ [20]byte  = [unsafe.Offsetof(QPAttr{}.RecvPSN)]byte{}
	_ [4]byte   = [unsafe.Sizeof(QPAttr{}.RecvPSN)]byte{}
	_ [24]byte  = [unsafe.Offsetof(QPAttr{}.SendPSN)]byte{}
	_ [4]byte   = [unsafe.Sizeof(QPAttr{}.SendPSN)]byte{}
	_ [28]byte  = [unsafe.Offsetof(QPAttr{}.DestQP)]byte{}
	_ [4]byte   = [unsafe.Sizeof(QPAttr{}.DestQP)]byte{}
	_ [32]byte  = [unsafe.Offsetof(QPAttr{}.Access)]byte{}
	_ [4]byte   = [unsafe.Sizeof(QPAttr{}.Access)]byte{}
	_ [56]byte  = [unsafe.Offsetof(QPAttr{}.DestGID)]byte{}
	_ [16]byte  = [unsafe.Sizeof(QPAttr{}.DestGID)]byte{}
	_ [76]byte  = [unsafe.Offsetof(QPAttr{}.GIDIndex)]byte{}
	_ [1]byte   = [unsafe.Sizeof(QPAttr{}.GIDIndex)]byte{}
	_ [77]byte  = [unsafe.Offsetof(QPAttr{}.HopLimit)]byte{}
	_ [1]byte   = [unsafe.Sizeof(QPAttr{}.HopLimit)]byte{}
	_ [78]byte  = [unsafe.Offsetof(QPAttr{}.TrafficClass)]byte{}
	_ [1]byte   = [unsafe.Sizeof(QPAttr{}.TrafficClass)]byte{}
	_ [80]byte  = [unsafe.Offsetof(QPAttr{}.DestLID)]byte{}
	_ [2]byte   = [unsafe.Sizeof(QPAttr{}.DestLID)]byte{}
	_ [82]byte  = [unsafe.Offsetof(QPAttr{}.ServiceLevel)]byte{}
	_ [1]byte   = [unsafe.Sizeof(QPAttr{}.ServiceLevel)]byte{}
	_ [85]byte  = [unsafe.Offsetof(QPAttr{}.IsGlobal)]byte{}
	_ [1]byte   = [unsafe.Sizeof(QPAttr{}.IsGlobal)]byte{}
	_ [86]byte  = [unsafe.Offsetof(QPAttr{}.PathPort)]byte{}
	_ [1]byte   = [unsafe.Sizeof(QPAttr{}.PathPort)]byte{}
	_ [120]byte = [unsafe.Offsetof(QPAttr{}.PKeyIndex)]byte{}
	_ [2]byte   = [unsafe.Sizeof(QPAttr{}.PKeyIndex)]byte{}
	_ [126]byte = [unsafe.Offsetof(QPAttr{}.MaxRdAtomic)]byte{}
	_ [1]byte   = [unsafe.Sizeof(QPAttr{}.MaxRdAtomic)]byte{}
	_ [127]byte = [unsafe.Offsetof(QPAttr{}.MaxDestRdAtomic)]byte{}
	_ [1]byte   = [unsafe.Sizeof(QPAttr{}.MaxDestRdAtomic)]byte{}
	_ [128]byte = [unsafe.Offsetof(QPAttr{}.MinRNRTimer)]byte{}
	_ [1]byte   = [unsafe.Sizeof(QPAttr{}.MinRNRTimer)]byte{}
	_ [129]byte = [unsafe.Offsetof(QPAttr{}.Port)]byte{}
	_ [1]byte   = [unsafe.Sizeof(QPAttr{}.Port)]byte{}
	_ [130]byte = [unsafe.Offsetof(QPAttr{}.AckTimeout)]byte{}
	_ [1]byte   = [unsafe.Sizeof(QPAttr{}.AckTimeout)]byte{}
	_ [131]byte = [unsafe.Offsetof(QPAttr{}.Retries)]byte{}
	_ [1]byte   = [unsafe.Sizeof(QPAttr{}.Retries)]byte{}
	_ [132]byte = [unsafe.Offsetof(QPAttr{}.RNRRetries)]byte{}
	_ [1]byte   = [unsafe.Sizeof(QPAttr{}.RNRRetries)]byte{}
	_ [144]byte = [unsafe.Sizeof(QPAttr{})]byte{}
	_ [0]byte   = [unsafe.Offsetof(SGE{}.Addr)]byte{}
	_ [8]byte   = [unsafe.Sizeof(SGE{}.Addr)]byte{}
	_ [8]byte   = [unsafe.Offsetof(SGE{}.Len)]byte{}
	_ [4]byte   = [unsafe.Sizeof(SGE{}.Len)]byte{}
	_ [12]byte  = [unsafe.Offsetof(SGE{}.LKey)]byte{}
	_ [4]byte   = [unsafe.Sizeof(SGE{}.LKey)]byte{}
	_ [16]byte  = [unsafe.Sizeof(SGE{})]byte{}
	_ [0]byte   = [unsafe.Offsetof(SendWR{}.ID)]byte{}
	_ [8]byte   = [unsafe.Sizeof(SendWR{}.ID)]byte{}
	_ [8]byte   = [unsafe.Offsetof(SendWR{}.Next)]byte{}
	_ [8]byte   = [unsafe.Sizeof(SendWR{}.Next)]byte{}
	_ [16]byte  = [unsafe.Offsetof(SendWR{}.SGEs)]byte{}
	_ [8]byte   = [unsafe.Sizeof(SendWR{}.SGEs)]byte{}
	_ [24]byte  = [unsafe.Offsetof(SendWR{}.NumSGE)]byte{}
	_ [4]byte   = [unsafe.Sizeof(SendWR{}.NumSGE)]byte{}
	_ [28]byte  = [unsafe.Offsetof(SendWR{}.Opcode)]byte{}
	_ [4]byte   = [unsafe.Sizeof(SendWR{}.Opcode)]byte{}
	_ [32]byte  = [unsafe.Offsetof(SendWR{}.Flags)]byte{}
	_ [4]byte   = [unsafe.Sizeof(SendWR{}.Flags)]byte{}
	_ [36]byte  = [unsafe.Offsetof(SendWR{}.Imm)]byte{}
	_ [4]byte   = [unsafe.Sizeof(SendWR{}.Imm)]byte{}
	_ [40]byte  = [unsafe.Offsetof(SendWR{}.RemoteAddr)]byte{}
	_ [8]byte   = [unsafe.Sizeof(SendWR{}.RemoteAddr)]byte{}
	_ [48]byte  = [unsafe.Offsetof(SendWR{}.CompareAdd)]byte{}
	_ [8]byte   = [unsafe.Sizeof(SendWR{}.CompareAdd)]byte{}
	_ [56]byte  = [unsafe.Offsetof(SendWR{}.Swap)]byte{}
	_ [8]byte   = [unsafe.Sizeof(SendWR{}.Swap)]byte{}
	_ [64]byte  = [unsafe.Offsetof(SendWR{}.AtomicRKey)]byte{}
	_ [4]byte   = [unsafe.Sizeof(SendWR{}.AtomicRKey)]byte{}
	_ [4]byte   = [unsafe.Sizeof(uint32(0))]byte{}
	_ [128]byte = [unsafe.Sizeof(SendWR{})]byte{}
	_ [0]byte   = [unsafe.Offsetof(RecvWR{}.ID)]byte{}
	_ [8]byte   = [unsafe.Sizeof(RecvWR{}.ID)]byte{}
	_ [8]byte   = [unsafe.Offsetof(RecvWR{}.Next)]byte{}
	_ [8]byte   = [unsafe.Sizeof(RecvWR{}.Next)]byte{}
	_ [16]byte  = [unsafe.Offsetof(RecvWR{}.SGEs)]byte{}
	_ [8]byte   = [unsafe.Sizeof(RecvWR{}.SGEs)]byte{}
	_ [24]byte  = [unsafe.Offsetof(RecvWR{}.NumSGE)]byte{}
	_ [4]byte   = [unsafe.Sizeof(RecvWR{}.NumSGE)]byte{}
	_ [32]byte  = [unsafe.Sizeof(RecvWR{})]byte{}
	_ [0]byte   = [unsafe.Offsetof(WC{}.ID)]byte{}
	_ [8]byte   = [unsafe.Sizeof(WC{}.ID)]byte{}
	_ [8]byte   = [unsafe.Offsetof(WC{}.Status)]byte{}
	_ [4]byte   = [unsafe.Sizeof(WC{}.Status)]byte{}
	_ [12]byte  = [unsafe.Offsetof(WC{}.Opcode)]byte{}
	_ [4]byte   = [unsafe.Sizeof(WC{}.Opcode)]byte{}
	_ [16]byte  = [unsafe.Offsetof(WC{}.VendorErr)]byte{}
	_ [4]byte   = [unsafe.Sizeof(WC{}.VendorErr)]byte{}
	_ [20]byte  = [unsafe.Offsetof(WC{}.Len)]byte{}
	_ [4]byte   = [unsafe.Sizeof(WC{}.Len)]byte{}
	_ [24]byte  = [unsafe.Offsetof(WC{}.Imm)]byte{}
	_ [4]byte   = [unsafe.Sizeof(WC{}.Imm)]byte{}
	_ [36]byte  = [unsafe.Offsetof(WC{}.Flags)]byte{}
	_ [4]byte   = [unsafe.Sizeof(WC{}.Flags)]byte{}
	_ [48]byte  = [unsafe.Sizeof(WC{})]byte{}
	_ [0]byte   = [unsafe.Offsetof(PathRec{}.DestGID)]byte{}
	_ [16]byte  = [unsafe.Sizeof(PathRec{}.DestGID)]byte{}
	_ [16]byte  = [unsafe.Offsetof(PathRec{}.SourceGID)]byte{}
	_ [16]byte  = [unsafe.Sizeof(PathRec{}.SourceGID)]byte{}
	_ [32]byte  = [unsafe.Offsetof(PathRec{}.DestLID)]byte{}
	_ [2]byte   = [unsafe.Sizeof(PathRec{}.DestLID)]byte{}
	_ [34]byte  = [unsafe.Offsetof(PathRec{}.SourceLID)]byte{}
	_ [2]byte   = [unsafe.Sizeof(PathRec{}.SourceLID)]byte{}
	_ [40]byte  = [unsafe.Offsetof(PathRec{}.FlowLabel)]byte{}
	_ [4]byte   = [unsafe.Sizeof(PathRec{}.FlowLabel)]byte{}
	_ [44]byte  = [unsafe.Offsetof(PathRec{}.HopLimit)]byte{}
	_ [1]byte   = [unsafe.Sizeof(PathRec{}.HopLimit)]byte{}
	_ [45]byte  = [unsafe.Offsetof(PathRec{}.TrafficClass)]byte{}
	_ [1]byte   = [unsafe.Sizeof(PathRec{}.TrafficClass)]byte{}
	_ [54]byte  = [unsafe.Offsetof(PathRec{}.PKey)]byte{}
	_ [2]byte   = [unsafe.Sizeof(PathRec{}.PKey)]byte{}
	_ [56]byte  = [unsafe.Offsetof(PathRec{}.SL)]byte{}
	_ [1]byte   = [unsafe.Sizeof(PathRec{}.SL)]byte{}
	_ [58]byte  = [unsafe.Offsetof(PathRec{}.MTU)]byte{}
	_ [1]byte   = [unsafe.Sizeof(PathRec{}.MTU)]byte{}
	_ [60]byte  = [unsafe.Offsetof(PathRec{}.Rate)]byte{}
	_ [1]byte   = [unsafe.Sizeof(PathRec{}.Rate)]byte{}
	_ [62]byte  = [unsafe.Offsetof(PathRec{}.Lifetime)]byte{}
	_ [1]byte   = [unsafe.Sizeof(PathRec{}.Lifetime)]byte{}
	_ [0]byte   = [unsafe.Offsetof(PathData{}.Flags)]byte{}
	_ [4]byte   = [unsafe.Sizeof(PathData{}.Flags)]byte{}
	_ [16]byte  = [unsafe.Offsetof(PathData{}.DestGID)]byte{}
	_ [16]byte  = [unsafe.Sizeof(PathData{}.DestGID)]byte{}
	_ [32]byte  = [unsafe.Offsetof(PathData{}.SourceGID)]byte{}
	_ [16]byte  = [unsafe.Sizeof(PathData{}.SourceGID)]byte{}
	_ [48]byte  = [unsafe.Offsetof(PathData{}.DestLID)]byte{}
	_ [2]byte   = [unsafe.Sizeof(PathData{}.DestLID)]byte{}
	_ [50]byte  = [unsafe.Offsetof(PathData{}.SourceLID)]byte{}
	_ [2]byte   = [unsafe.Sizeof(PathData{}.SourceLID)]byte{}
	_ [52]byte  = [unsafe.Offsetof(PathData{}.FlowAndHops)]byte{}
	_ [4]byte   = [unsafe.Sizeof(PathData{}.FlowAndHops)]byte{}
	_ [56]byte  = [unsafe.Offsetof(PathData{}.TrafficClass)]byte{}
	_ [1]byte   = [unsafe.Sizeof(PathData{}.TrafficClass)]byte{}
	_ [57]byte  = [unsafe.Offsetof(PathData{}.Reversible)]byte{}
	_ [1]byte   = [unsafe.Sizeof(PathData{}.Reversible)]byte{}
	_ [58]byte  = [unsafe.Offsetof(PathData{}.PKey)]byte{}
	_ [2]byte   = [unsafe.Sizeof(PathData{}.PKey)]byte{}
	_ [60]byte  = [unsafe.Offsetof(PathData{}.SL)]byte{}
	_ [2]byte   = [unsafe.Sizeof(PathData{}.SL)]byte{}
	_ [62]byte  = [unsafe.Offsetof(PathData{}.MTU)]byte{}
	_ [1]byte   = [unsafe.Sizeof(PathData{}.MTU)]byte{}
	_ [63]byte  = [unsafe.Offsetof(PathData{}.Rate)]byte{}
	_ [1]byte   = [unsafe.Sizeof(PathData{}.Rate)]byte{}
	_ [64]byte  = [unsafe.Offsetof(PathData{}.Lifetime)]byte{}
	_ [1]byte   = [unsafe.Sizeof(PathData{}.Lifetime)]byte{}
	_ [72]byte  = [unsafe.Sizeof(PathData{})]byte{}
	_ [0]byte   = [unsafe.Offsetof(EventChannel{}.FD)]byte{}
	_ [4]byte   = [unsafe.Sizeof(EventChannel{}.FD)]byte{}
	_ [0]byte   = [unsafe.Offsetof(CMID{}.Context)]byte{}
	_ [8]byte   = [unsafe.Sizeof(CMID{}.Context)]byte{}
	_ [32]byte  = [unsafe.Offsetof(CMID{}.Local)]byte{}
	_ [128]byte = [unsafe.Sizeof(CMID{}.Local)]byte{}
	_ [160]byte = [unsafe.Offsetof(CMID{}.Remote)]byte{}
	_ [128]byte = [unsafe.Sizeof(CMID{}.Remote)]byte{}
	_ [328]byte = [unsafe.Offsetof(CMID{}.Path)]byte{}
	_ [8]byte   = [unsafe.Sizeof(CMID{}.Path)]byte{}
	_ [348]byte = [unsafe.Offsetof(CMID{}.Port)]byte{}
	_ [1]byte   = [unsafe.Sizeof(CMID{}.Port)]byte{}
	_ [0]byte   = [unsafe.Offsetof(ConnParam{}.PrivateData)]byte{}
	_ [8]byte   = [unsafe.Sizeof(ConnParam{}.PrivateData)]byte{}
	_ [8]byte   = [unsafe.Offsetof(ConnParam{}.PrivateLen)]byte{}
	_ [1]byte   = [unsafe.Sizeof(ConnParam{}.PrivateLen)]byte{}
	_ [9]byte   = [unsafe.Offsetof(ConnParam{}.ResponderResources)]byte{}
	_ [1]byte   = [unsafe.Sizeof(ConnParam{}.ResponderResources)]byte{}
	_ [10]byte  = [unsafe.Offsetof(ConnParam{}.InitiatorDepth)]byte{}
	_ [1]byte   = [unsafe.Sizeof(ConnParam{}.InitiatorDepth)]byte{}
	_ [11]byte  = [unsafe.Offsetof(ConnParam{}.FlowControl)]byte{}
	_ [1]byte   = [unsafe.Sizeof(ConnParam{}.FlowControl)]byte{}
	_ [12]byte  = [unsafe.Offsetof(ConnParam{}.Retries)]byte{}
	_ [1]byte   = [unsafe.Sizeof(ConnParam{}.Retries)]byte{}
	_ [13]byte  = [unsafe.Offsetof(ConnParam{}.RNRRetries)]byte{}
	_ [1]byte   = [unsafe.Sizeof(ConnParam{}.RNRRetries)]byte{}
	_ [16]byte  = [unsafe.Offsetof(ConnParam{}.QP)]byte{}
	_ [4]byte   = [unsafe.Sizeof(ConnParam{}.QP)]byte{}
	_ [24]byte  = [unsafe.Sizeof(ConnParam{})]byte{}
	_ [0]byte   = [unsafe.Offsetof(CMEvent{}.ID)]byte{}
	_ [8]byte   = [unsafe.Sizeof(CMEvent{}.ID)]byte{}
	_ [8]byte   = [unsafe.Offsetof(CMEvent{}.Listener)]byte{}
	_ [8]byte   = [unsafe.Sizeof(CMEvent{}.Listener)]byte{}
	_ [16]byte  = [unsafe.Offsetof(CMEvent{}.Type)]byte{}
	_ [4]byte   = [unsafe.Sizeof(CMEvent{}.Type)]byte{}
	_ [20]byte  = [unsafe.Offsetof(CMEvent{}.Status)]byte{}
	_ [4]byte   = [unsafe.Sizeof(CMEvent{}.Status)]byte{}
	_ [24]byte  = [unsafe.Offsetof(CMEvent{}.Conn)]byte{}
	_ [24]byte  = [unsafe.Sizeof(CMEvent{}.Conn)]byte{}
)
