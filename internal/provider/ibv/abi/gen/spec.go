package main

var headers = []string{"infiniband/verbs.h", "infiniband/sa.h", "rdma/rdma_cma.h"}

// A structure is the part of a C struct that Verbena uses.
type structure struct {
	name, c string
	// borrowed says that only the library allocates it. It is then cut off after its
	// last field, since what follows (a pthread mutex, say) varies by architecture.
	borrowed bool
	// fields has a Go name, a Go type and a C member on each line. A member that
	// shares a union with an earlier one becomes a method.
	fields string
}

var structures = []structure{
	{name: "Device", c: "ibv_device", borrowed: true, fields: `
		Transport int32    transport_type
		Name      [64]byte name`},
	{name: "Context", c: "ibv_context", borrowed: true, fields: `
		Device      *Device device
		PollCQ      uintptr ops.poll_cq
		ReqNotifyCQ uintptr ops.req_notify_cq
		PostSend    uintptr ops.post_send
		PostRecv    uintptr ops.post_recv
		AsyncFD     int32   async_fd
		CompVectors int32   num_comp_vectors`},
	{name: "DeviceAttr", c: "ibv_device_attr", fields: `
		Vendor          uint32 vendor_id
		MaxWR           int32  max_qp_wr
		CapFlags        uint32 device_cap_flags
		MaxSGE          int32  max_sge
		MaxReadSGE      int32  max_sge_rd
		MaxCQE          int32  max_cqe
		MaxQPRdAtom     int32  max_qp_rd_atom
		MaxQPInitRdAtom int32  max_qp_init_rd_atom
		AtomicCap       uint32 atomic_cap
		Ports           uint8  phys_port_cnt`},
	{name: "PortAttr", c: "ibv_port_attr", fields: `
		State      uint32 state
		ActiveMTU  uint32 active_mtu
		MaxMessage uint32 max_msg_sz
		PKeys      uint16 pkey_tbl_len
		LID        uint16 lid
		LinkLayer  uint8  link_layer
		Flags      uint8  flags`},
	{name: "GIDEntry", c: "ibv_gid_entry", fields: `
		GID   [16]byte gid
		Index uint32   gid_index
		Port  uint32   port_num
		Type  uint32   gid_type`},
	{name: "AsyncEvent", c: "ibv_async_event", fields: `
		Element uintptr element.qp
		Port    int32   element.port_num
		Type    uint32  event_type`},
	{name: "PD", c: "ibv_pd", borrowed: true, fields: `
		Context *Context context`},
	{name: "MR", c: "ibv_mr", borrowed: true, fields: `
		LKey uint32 lkey
		RKey uint32 rkey`},
	{name: "CompChannel", c: "ibv_comp_channel", borrowed: true, fields: `
		FD int32 fd`},
	{name: "CQ", c: "ibv_cq", borrowed: true, fields: `
		Size int32 cqe`},
	{name: "QP", c: "ibv_qp", borrowed: true, fields: `
		Number uint32 qp_num`},
	{name: "QPInitAttr", c: "ibv_qp_init_attr", fields: `
		SendCQ     *CQ    send_cq
		RecvCQ     *CQ    recv_cq
		MaxSendWR  uint32 cap.max_send_wr
		MaxRecvWR  uint32 cap.max_recv_wr
		MaxSendSGE uint32 cap.max_send_sge
		MaxRecvSGE uint32 cap.max_recv_sge
		MaxInline  uint32 cap.max_inline_data
		Type       uint32 qp_type`},
	{name: "QPAttr", c: "ibv_qp_attr", fields: `
		State           uint32   qp_state
		PathMTU         uint32   path_mtu
		RecvPSN         uint32   rq_psn
		SendPSN         uint32   sq_psn
		DestQP          uint32   dest_qp_num
		Access          uint32   qp_access_flags
		DestGID         [16]byte ah_attr.grh.dgid
		GIDIndex        uint8    ah_attr.grh.sgid_index
		HopLimit        uint8    ah_attr.grh.hop_limit
		TrafficClass    uint8    ah_attr.grh.traffic_class
		DestLID         uint16   ah_attr.dlid
		ServiceLevel    uint8    ah_attr.sl
		IsGlobal        uint8    ah_attr.is_global
		PathPort        uint8    ah_attr.port_num
		PKeyIndex       uint16   pkey_index
		MaxRdAtomic     uint8    max_rd_atomic
		MaxDestRdAtomic uint8    max_dest_rd_atomic
		MinRNRTimer     uint8    min_rnr_timer
		Port            uint8    port_num
		AckTimeout      uint8    timeout
		Retries         uint8    retry_cnt
		RNRRetries      uint8    rnr_retry`},
	{name: "SGE", c: "ibv_sge", fields: `
		Addr uint64 addr
		Len  uint32 length
		LKey uint32 lkey`},
	{name: "SendWR", c: "ibv_send_wr", fields: `
		ID         uint64  wr_id
		Next       uintptr next
		SGEs       uintptr sg_list
		NumSGE     int32   num_sge
		Opcode     uint32  opcode
		Flags      uint32  send_flags
		Imm        uint32  imm_data
		RemoteAddr uint64  wr.atomic.remote_addr
		CompareAdd uint64  wr.atomic.compare_add
		Swap       uint64  wr.atomic.swap
		AtomicRKey uint32  wr.atomic.rkey
		RKey       uint32  wr.rdma.rkey`},
	{name: "RecvWR", c: "ibv_recv_wr", fields: `
		ID     uint64  wr_id
		Next   uintptr next
		SGEs   uintptr sg_list
		NumSGE int32   num_sge`},
	{name: "WC", c: "ibv_wc", fields: `
		ID        uint64 wr_id
		Status    uint32 status
		Opcode    uint32 opcode
		VendorErr uint32 vendor_err
		Len       uint32 byte_len
		Imm       uint32 imm_data
		Flags     uint32 wc_flags`},
	{name: "PathRec", c: "ibv_sa_path_rec", borrowed: true, fields: `
		DestGID      [16]byte dgid
		SourceGID    [16]byte sgid
		DestLID      [2]byte  dlid
		SourceLID    [2]byte  slid
		FlowLabel    [4]byte  flow_label
		HopLimit     uint8    hop_limit
		TrafficClass uint8    traffic_class
		PKey         [2]byte  pkey
		SL           uint8    sl
		MTU          uint8    mtu
		Rate         uint8    rate
		Lifetime     uint8    packet_life_time`},
	{name: "PathData", c: "ibv_path_data", fields: `
		Flags        uint32   flags
		DestGID      [16]byte path.dgid
		SourceGID    [16]byte path.sgid
		DestLID      [2]byte  path.dlid
		SourceLID    [2]byte  path.slid
		FlowAndHops  [4]byte  path.flowlabel_hoplimit
		TrafficClass uint8    path.tclass
		Reversible   uint8    path.reversible_numpath
		PKey         [2]byte  path.pkey
		SL           [2]byte  path.qosclass_sl
		MTU          uint8    path.mtu
		Rate         uint8    path.rate
		Lifetime     uint8    path.packetlifetime`},
	{name: "EventChannel", c: "rdma_event_channel", borrowed: true, fields: `
		FD int32 fd`},
	{name: "CMID", c: "rdma_cm_id", borrowed: true, fields: `
		Context *Context  verbs
		Local   [128]byte route.addr.src_storage
		Remote  [128]byte route.addr.dst_storage
		Path    *PathRec  route.path_rec
		Port    uint8     port_num`},
	{name: "ConnParam", c: "rdma_conn_param", fields: `
		PrivateData        *byte  private_data
		PrivateLen         uint8  private_data_len
		ResponderResources uint8  responder_resources
		InitiatorDepth     uint8  initiator_depth
		FlowControl        uint8  flow_control
		Retries            uint8  retry_count
		RNRRetries         uint8  rnr_retry_count
		QP                 uint32 qp_num`},
	{name: "CMEvent", c: "rdma_cm_event", borrowed: true, fields: `
		ID       *CMID     id
		Listener *CMID     listen_id
		Type     uint32    event
		Status   int32     status
		Conn     ConnParam param.conn`},
}

// constants keep their C names, by which the manual pages know them.
const constants = `
	IBV_TRANSPORT_IB IBV_TRANSPORT_IWARP IBV_ATOMIC_NONE IBV_ATOMIC_HCA IBV_DEVICE_MEM_MGT_EXTENSIONS
	IBV_PORT_DOWN IBV_PORT_INIT IBV_PORT_ARMED IBV_PORT_ACTIVE
	IBV_LINK_LAYER_INFINIBAND IBV_LINK_LAYER_ETHERNET IBV_QPF_GRH_REQUIRED
	IBV_GID_TYPE_IB IBV_GID_TYPE_ROCE_V1 IBV_GID_TYPE_ROCE_V2 IBV_MTU_256
	IBV_ACCESS_LOCAL_WRITE IBV_ACCESS_REMOTE_WRITE IBV_ACCESS_REMOTE_READ IBV_ACCESS_REMOTE_ATOMIC
	IBV_QPT_RC IBV_QPS_RESET IBV_QPS_INIT IBV_QPS_RTR IBV_QPS_RTS IBV_QPS_SQD IBV_QPS_ERR
	IBV_QP_STATE IBV_QP_ACCESS_FLAGS IBV_QP_PKEY_INDEX IBV_QP_PORT IBV_QP_AV IBV_QP_PATH_MTU
	IBV_QP_TIMEOUT IBV_QP_RETRY_CNT IBV_QP_RNR_RETRY IBV_QP_RQ_PSN IBV_QP_MAX_QP_RD_ATOMIC
	IBV_QP_MIN_RNR_TIMER IBV_QP_SQ_PSN IBV_QP_MAX_DEST_RD_ATOMIC IBV_QP_DEST_QPN
	IBV_WR_RDMA_WRITE IBV_WR_RDMA_WRITE_WITH_IMM IBV_WR_SEND IBV_WR_SEND_WITH_IMM IBV_WR_RDMA_READ
	IBV_WR_ATOMIC_CMP_AND_SWP IBV_WR_ATOMIC_FETCH_AND_ADD IBV_WR_SEND_WITH_INV
	IBV_SEND_FENCE IBV_SEND_SIGNALED IBV_SEND_INLINE
	IBV_WC_RECV IBV_WC_RECV_RDMA_WITH_IMM IBV_WC_WITH_IMM IBV_WC_WITH_INV
	IBV_WC_SUCCESS IBV_WC_LOC_LEN_ERR IBV_WC_LOC_PROT_ERR IBV_WC_WR_FLUSH_ERR IBV_WC_BAD_RESP_ERR
	IBV_WC_LOC_ACCESS_ERR IBV_WC_REM_INV_REQ_ERR IBV_WC_REM_ACCESS_ERR IBV_WC_REM_OP_ERR
	IBV_WC_RETRY_EXC_ERR IBV_WC_RNR_RETRY_EXC_ERR
	IBV_EVENT_CQ_ERR IBV_EVENT_QP_FATAL IBV_EVENT_QP_REQ_ERR IBV_EVENT_QP_ACCESS_ERR
	IBV_EVENT_DEVICE_FATAL IBV_EVENT_PORT_ERR
	IBV_PATH_FLAG_GMP IBV_PATH_FLAG_PRIMARY IBV_PATH_FLAG_BIDIRECTIONAL IBV_PATH_RECORD_REVERSIBLE
	RDMA_PS_TCP RDMA_OPTION_ID RDMA_OPTION_ID_TOS RDMA_OPTION_ID_REUSEADDR RDMA_OPTION_ID_AFONLY
	RDMA_OPTION_IB RDMA_OPTION_IB_PATH
	RDMA_CM_EVENT_ADDR_RESOLVED RDMA_CM_EVENT_ADDR_ERROR RDMA_CM_EVENT_ROUTE_RESOLVED RDMA_CM_EVENT_CONNECT_REQUEST
	RDMA_CM_EVENT_CONNECT_RESPONSE RDMA_CM_EVENT_UNREACHABLE RDMA_CM_EVENT_REJECTED
	RDMA_CM_EVENT_ESTABLISHED RDMA_CM_EVENT_DISCONNECTED RDMA_CM_EVENT_DEVICE_REMOVAL`
