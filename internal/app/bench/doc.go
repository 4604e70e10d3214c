// Package bench measures RDMA bandwidth and latency, and is the server for it.
//
// Each measurement dials its own connections. A connection's private data holds
// a request that says all there is to know about it, so a server keeps nothing
// between connections. Two rounds follow, a warm-up and the measured one. The
// client ends each with a note, and the server answers with a report.
//
// The exception is a session: one more connection, which lasts for the whole run,
// to bring DCQCN's settings to the server and its timeline back.
//
// Both ends run the same state machine, a flow. But for atomics, it needs nothing that
// iWARP lacks: the dialer speaks first, there are no immediates, and credits ensure
// that every send finds a receive.
package bench
