package wire

import "fmt"

// A QueueRequest is the private data of a request for an RDMA connection. Each
// connection carries one queue.
type QueueRequest struct {
	ID    uint16 // 0 for the admin queue
	Depth int    // the most commands that the host will have in flight
}

// A RejectionError is a reason to turn down a QueueRequest.
type RejectionError uint16

// The reasons.
const (
	ErrLength     RejectionError = 0x01
	ErrFormat     RejectionError = 0x02
	ErrQueueID    RejectionError = 0x03
	ErrDepth      RejectionError = 0x04
	ErrResources  RejectionError = 0x06
	ErrIRD        RejectionError = 0x07
	ErrController RejectionError = 0x09
)

func (r RejectionError) Error() string { return fmt.Sprintf("NVMe RDMA status %d", uint16(r)) }

// PrivateData is what the connection manager sends to the host: format 0, and the reason.
func (r RejectionError) PrivateData() []byte { return le.AppendUint16(make([]byte, 2), uint16(r)) }

const privateDataSize = 32

// ParseQueueRequest reads private data. Its error wraps a RejectionError.
func ParseQueueRequest(data []byte) (QueueRequest, error) {
	if len(data) < privateDataSize {
		return QueueRequest{}, fmt.Errorf("its request is too short (%w)", ErrLength)
	}
	if format := le.Uint16(data); format != 0 {
		return QueueRequest{}, fmt.Errorf("its request has format %d, not 0 (%w)", format, ErrFormat)
	}
	return QueueRequest{ID: le.Uint16(data[2:]), Depth: int(le.Uint16(data[6:])) + 1}, nil
}

// Acceptance is the private data that grants the request.
func (r QueueRequest) Acceptance() []byte {
	data := make([]byte, privateDataSize)
	le.PutUint16(data[2:], uint16(r.Depth))
	return data
}

const (
	// DiscoveryNQN names the subsystem that lists the others.
	DiscoveryNQN = "nqn.2014-08.org.nvmexpress.discovery"
	// MaxNQN is the length of the longest name of a host or a subsystem.
	MaxNQN = 223
	// AnyController asks for a new controller.
	AnyController = 0xffff
	// MaxControllerID is the last that is not reserved.
	MaxControllerID = 0xffef
	// ConnectDataSize is the length of a Connect's data.
	ConnectDataSize = 1024
)

// A ConnectRequest is the first command on each queue, with its data.
type ConnectRequest struct {
	Format       uint16
	Queue        uint16
	Depth        int
	KeepAliveMS  uint32
	HostID       [16]byte
	Controller   uint16
	SubsystemNQN string
	HostNQN      string
}

// A Parameter is the result of a refused Connect: the offset of the field at fault.
type Parameter uint64

// The fields of the command, and then those of its data.
const (
	ParameterQueue      Parameter = 42
	ParameterDepth      Parameter = 44
	ParameterController           = inData | 16
	ParameterSubsystem            = inData | 256
	ParameterHost                 = inData | 512

	inData Parameter = 1 << 16
)

// ParseConnect reads a Connect.
func ParseConnect(c *Command, data *[ConnectDataSize]byte) ConnectRequest {
	return ConnectRequest{
		Format: le.Uint16(c[40:]), Queue: le.Uint16(c[42:]), Depth: int(le.Uint16(c[44:])) + 1, KeepAliveMS: c.Dword(12),
		HostID: [16]byte(data[:]), Controller: le.Uint16(data[16:]),
		SubsystemNQN: text(data[256:512]), HostNQN: text(data[512:768]),
	}
}
