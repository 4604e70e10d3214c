package code

// A machine without a device.
var (
	SoftOnly     = define("soft-only")
	NoDevice     = define("no-rdma-device")
	RxeModule    = define("rxe-module")
	RxeNoLink    = define("rxe-no-link")
	SocketBuffer = define("socket-buffer")
)

// Links.
var (
	PortActive    = define("port-active")
	PortUnused    = define("port-unused")
	WrongMode     = define("port-wrong-mode")
	NoSM          = define("no-subnet-manager")
	NotActivated  = define("port-not-activated")
	SecondSM      = define("second-subnet-manager")
	OldSM         = define("sm-too-old")
	NoGUID        = define("vf-no-guid")
	LinkSlow      = define("link-slow")
	LinkMarginal  = define("link-marginal")
	PCIeDowngrade = define("pcie-downgrade")
)

// The network.
var (
	NoAddress  = define("no-address")
	RoCEv1     = define("roce-v1-only")
	SameSubnet = define("same-subnet")
	Firewall   = define("firewall")
	Loss       = define("roce-loss")
	Lossless   = define("roce-lossless")
	UCX        = define("ucx-settings")
)

// GPUDirect RDMA.
var (
	GeForce  = define("gdr-unsupported-gpu")
	DMABUF   = define("dmabuf-unsupported")
	Peermem  = define("peermem-mismatch")
	BAR1     = define("bar1-small")
	RealTime = define("realtime-kernel")
	IOMMU    = define("iommu")
	ACS      = define("acs")
	Distance = define("gpu-nic-distance")
)
