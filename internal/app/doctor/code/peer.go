package code

// Why no server was reached.
var (
	NoSuchHost  = define("no-such-host")
	NoRoute     = define("no-route")
	NoAnswer    = define("no-answer")
	NoServer    = define("no-server")
	WrongServer = define("wrong-server")
	Refused     = define("server-refused")
)

// The two ends, and the path between them.
var (
	RoCEVersion    = define("roce-version-mismatch")
	RoCENotServed  = define("roce-not-served")
	IWARPNotServed = define("iwarp-not-served")
	NAT            = define("nat")
	PathMTU        = define("path-mtu-too-small")
	ECNStripped    = define("ecn-stripped")
	DSCPStripped   = define("dscp-stripped")
	MarksLost      = define("marked-packets-dropped")
)

// How the round trip went.
var (
	NotTested = define("not-tested")
	Failed    = define("rdma-failed")
	Works     = define("rdma-works")
)
