package code

import "github.com/verbena-rdma/verbena/internal/app/doctor/finding"

// Why no server was reached.
const (
	NoSuchHost  finding.Code = "no-such-host"
	NoRoute     finding.Code = "no-route"
	NoAnswer    finding.Code = "no-answer"
	NoServer    finding.Code = "no-server"
	WrongServer finding.Code = "wrong-server"
	Refused     finding.Code = "server-refused"
)

// The two ends, and the path between them.
const (
	RoCEVersion    finding.Code = "roce-version-mismatch"
	RoCENotServed  finding.Code = "roce-not-served"
	IWARPNotServed finding.Code = "iwarp-not-served"
	NAT            finding.Code = "nat"
	PathMTU        finding.Code = "path-mtu-too-small"
	ECNStripped    finding.Code = "ecn-stripped"
	DSCPStripped   finding.Code = "dscp-stripped"
	MarksLost      finding.Code = "marked-packets-dropped"
)

// How the round trip went.
const (
	NotTested finding.Code = "not-tested"
	Failed    finding.Code = "rdma-failed"
	Works     finding.Code = "rdma-works"
)
