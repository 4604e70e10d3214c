package work

// A Buffer is a segment whose key and range have been checked.
type Buffer struct {
	Data []byte
	LKey uint32
}

// A Message is what a completed receive reports. See [Completion] for the fields.
type Message struct {
	Len, Imm  uint32
	Op        Opcode
	With      With
	Solicited bool
}

// A Host is what a transport's reliable connection needs of the device: memory,
// receives and completion queues. It must not call back into the connection.
type Host interface {
	// Resolve returns the memory that a peer names, or nil if it may not use all of it.
	Resolve(key uint32, addr uint64, length uint32, need Access) []byte
	// Invalidate revokes a key at the peer's request, and reports whether it could.
	Invalidate(key uint32) bool
	// NextReceive removes the oldest posted receive, if there is one. A fault other than
	// Success says that its segments were invalid. The list is good until the next call.
	NextReceive() (id uint64, buffers []Buffer, fault Status, ok bool)

	// CompleteSend ends a request that was signalled or has failed.
	CompleteSend(id uint64, status Status, op Opcode, length uint32)
	// CompleteRecv ends the receive that NextReceive returned.
	CompleteRecv(id uint64, status Status, m Message)

	// Failed tells why the connection has failed, before its work is flushed.
	Failed(status Status)
	// Flushed says that the connection has ended, for any cause, and holds no more work.
	Flushed()
}

// A LocalHost is a Host that also posts the operations that send nothing: see [Opcode.IsLocal].
type LocalHost interface {
	// RunLocal runs one, in its turn. If it succeeds but has not finished, the host tells the
	// connection when it has.
	RunLocal(r *Request) (status Status, finished bool)
}
