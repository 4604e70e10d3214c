// Package verbena does RDMA between any two machines.
//
// It uses the machine's RDMA devices where they lead to the peer, through
// libibverbs and librdmacm, which it loads at run time. Elsewhere it uses its own
// engine, which speaks iWARP on TCP and RoCEv2 on UDP. That needs no privileges, and
// talks to real RDMA peers. The build tag noverbs leaves the devices out, for a program
// that must run without glibc.
//
// [Listen] and [Dial] make a [Conn]. [Conn.Send] and [Conn.Recv] carry small
// messages. To move data without the peer's help, one end makes a [Region] and
// tells the other its [Remote]; the other then uses [Conn.Write], [Conn.Read],
// [Conn.FetchAdd] and [Conn.CompareSwap]. [Conn.Post] with [Conn.Wait] does all
// of these in batches, without blocking or allocating.
//
// # Buffers
//
// A buffer belongs to the connection from its post to its completion. When a
// blocking call returns, for whatever reason, its buffer is the caller's again.
//
// # Receives
//
// A connection receives into a small pool of its own, which [Conn.Recv] reads,
// unless the [Config.Setup] hook posts a receive. Then there is no pool, and
// the program posts every receive itself. A sender whose peer has no receive
// ready waits for one.
//
// # Concurrency
//
// Every type is safe for concurrent use. Blocking calls mix with Post and never
// take its completions.
//
// # Isolation
//
// Each connection has its own protection domain, so one peer cannot use a key
// given to another. A [Domain] shares memory among connections. RDMA has no
// authentication or encryption: whoever can read the packets can use the keys.
//
// # Endings
//
// Any failed operation ends its connection, and all outstanding work fails with
// the same error. [io.EOF] means that the peer closed the connection and that all it
// sent has arrived. A peer that gave up on some of it gives [io.ErrUnexpectedEOF].
// A peer that goes silent gives [ErrTimeout] after [Config.PeerTimeout], also on an
// idle connection, and sooner if it is known to have exited or restarted.
//
// An RDMA device's connection manager has only one way to disconnect, which the
// kernel also uses for a process that exits. So where either end is a device, io.EOF
// can mean any of these, and a protocol needs its own end marker. Packages stream
// and ring have one.
//
// # iWARP
//
// Between two soft ends, iWARP keeps every promise above. Where either end is an iWARP
// device, [Info] says what is missing. A sender then cannot wait for a receive: a message
// that finds none ends the connection. So keep at most 10 messages, the size of the pool,
// unread by the peer's Recv. The dialer must send before the listener does, and there is no
// immediate data. At the device's own end, most cards need [RemoteWrite] on the region that
// a Read fills. A send or write may complete before it has arrived, so wait for the peer's
// answer before Close; and a silent peer is found by the card's TCP timeout.
package verbena
