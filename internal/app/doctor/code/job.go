package code

// What a job used, or what could not be told.
var (
	Transport   = define("transport")
	LogTooQuiet = define("log-too-quiet")
	Checked     = define("checked")
	NotChecked  = define("not-checked")
)

// Why a job is not on RDMA, or is slow on it.
var (
	SocketFallback   = define("socket-fallback")
	MixedTransport   = define("mixed-transport")
	IBDisabled       = define("ib-disabled")
	NoVerbsLibrary   = define("no-verbs-library")
	ProviderMismatch = define("provider-mismatch")
	NoDeviceAccess   = define("no-device-access")
	UnequalDevices   = define("unequal-devices")
	GDRDisabled      = define("gdr-disabled")
)

// Settings.
var (
	HCANoMatch   = define("hca-no-match")
	HCAPrefix    = define("hca-prefix")
	SocketIfname = define("socket-ifname")
	GIDIndex     = define("gid-index")
	PKey         = define("pkey")
	EnvMisplaced = define("env-misplaced")
	EnvInvalid   = define("env-invalid")
)

// Why a job died.
var (
	Memlock         = define("memlock")
	RetryExceeded   = define("retry-exceeded")
	LocalProtection = define("local-protection")
	RemoteAccess    = define("remote-access")
	RNRExceeded     = define("rnr-exceeded")
	MTUMismatch     = define("mtu-mismatch")
	WrongNetwork    = define("hca-wrong-network")
	LinkDown        = define("link-down")
	SharedMemory    = define("shm-small")
	NCCLError       = define("nccl-error")
	PeerLost        = define("peer-lost")
	RankDied        = define("rank-died")
)

// Kubernetes.
var (
	NotRequested      = define("rdma-not-requested")
	ResourceInvalid   = define("rdma-resource-invalid")
	NodeNoRDMA        = define("node-no-rdma")
	PodPending        = define("rdma-pending")
	NetworkAttachment = define("network-attachment")
	GIDEmpty          = define("gid-empty")
	IPoIBMode         = define("ipoib-mode")
)
