// Package benchmarks compares Verbena with its peers and with this machine's ceiling.
//
//	make bench
//	make bench ROWS='^write-64K/iwarp' ROUNDS=9
//
// A row is the ratio of two measurements. Each round takes every measurement once, and a row's
// figure is the median of its rounds' ratios, since absolute figures drift by a third.
//
// The comparison runs in the lab, so it needs root and carries the build tag interop. Without the
// tag, only the parsers and the report are tested. The peers are Debian's ucx-utils, libfabric-bin,
// iperf3 and perftest.
package benchmarks
