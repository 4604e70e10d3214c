package code

import "github.com/verbena-rdma/verbena/internal/app/doctor/finding"

// What a job used, or what could not be told.
const (
	Transport   finding.Code = "transport"
	LogTooQuiet finding.Code = "log-too-quiet"
	Checked     finding.Code = "checked"
	NotChecked  finding.Code = "not-checked"
)

// Why a job is not on RDMA, or is slow on it.
const (
	SocketFallback   finding.Code = "socket-fallback"
	MixedTransport   finding.Code = "mixed-transport"
	IBDisabled       finding.Code = "ib-disabled"
	NoVerbsLibrary   finding.Code = "no-verbs-library"
	ProviderMismatch finding.Code = "provider-mismatch"
	NoDeviceAccess   finding.Code = "no-device-access"
	UnequalDevices   finding.Code = "unequal-devices"
	GDRDisabled      finding.Code = "gdr-disabled"
)

// Settings.
const (
	HCANoMatch   finding.Code = "hca-no-match"
	HCAPrefix    finding.Code = "hca-prefix"
	SocketIfname finding.Code = "socket-ifname"
	GIDIndex     finding.Code = "gid-index"
	PKey         finding.Code = "pkey"
	EnvMisplaced finding.Code = "env-misplaced"
	EnvInvalid   finding.Code = "env-invalid"
)

// Why a job died.
const (
	Memlock         finding.Code = "memlock"
	RetryExceeded   finding.Code = "retry-exceeded"
	LocalProtection finding.Code = "local-protection"
	RemoteAccess    finding.Code = "remote-access"
	RNRExceeded     finding.Code = "rnr-exceeded"
	MTUMismatch     finding.Code = "mtu-mismatch"
	WrongNetwork    finding.Code = "hca-wrong-network"
	LinkDown        finding.Code = "link-down"
	SharedMemory    finding.Code = "shm-small"
	NCCLError       finding.Code = "nccl-error"
	PeerLost        finding.Code = "peer-lost"
	RankDied        finding.Code = "rank-died"
)

// Kubernetes.
const (
	NotRequested      finding.Code = "rdma-not-requested"
	ResourceInvalid   finding.Code = "rdma-resource-invalid"
	NodeNoRDMA        finding.Code = "node-no-rdma"
	PodPending        finding.Code = "rdma-pending"
	NetworkAttachment finding.Code = "network-attachment"
	GIDEmpty          finding.Code = "gid-empty"
	IPoIBMode         finding.Code = "ipoib-mode"
)
