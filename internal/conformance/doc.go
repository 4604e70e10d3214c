// Package conformance is the one test suite that every provider must pass. It
// uses the public API only, and nothing that just one provider promises.
//
// Plain go test runs it on the soft provider, on loopback. To test two machines
// and their cards, run one of these on each:
//
//	go test -v ./internal/conformance -args -listen :7174
//	go test -v ./internal/conformance -args -peer HOST:7174
//
// Both take -provider, -device, -wire and -key-file, which need not be the same at the two
// ends. Choose cases at the dialer, as in
// -run Conformance/atomics.
//
// The listener prints "listening on ADDR" when it is ready, and exits when the
// dialer has finished. Both exit with status 0 only if every case passed at both ends.
//
// The dialer starts most operations, so swap the roles to test both directions.
// Each case listens on a free port of its own, which a firewall must let in.
package conformance
