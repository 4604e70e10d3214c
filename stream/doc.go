// Package stream carries byte streams over RDMA. [Dial] and [Listen] return a
// [net.Conn] and a [net.Listener], on either provider, so that net/http,
// crypto/tls and gRPC run over RDMA unchanged.
//
// It speaks version 1 of the rsockets protocol, so the peer may also be a C
// program that uses librdmacm's rsockets. Like TCP, it has no authentication or
// encryption of its own.
//
// # Endings
//
// Read returns [io.EOF] only after the peer has called Close or CloseWrite. If
// the peer went away without that, Read returns the bytes that had arrived, and
// then an error: [io.ErrUnexpectedEOF] if it disconnected, [verbena.ErrTimeout]
// if it fell silent, or [verbena.ErrProtocol] if it broke the protocol. Writing
// to a peer that has closed gives [syscall.EPIPE].
//
// No kernel finishes a stream for a process that has exited, so close each
// connection first.
package stream
