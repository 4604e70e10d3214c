package gpu

import (
	"errors"
	"maps"
	"os"
	"slices"
	"sync"
	"testing"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/gpu/internal/cuda"
	"github.com/verbena-rdma/verbena/internal/expect"
)

// A standIn is a driver in Go. It counts what it has lent, and fails the calls it is told to.
type standIn struct {
	attributes map[cuda.Attribute]int
	failing    map[string]cuda.Result
	managed    bool
	ordinal    uint64

	mu       sync.Mutex
	memory   map[uint64][]byte
	lent     map[string]int
	calls    map[string]int
	exported span
	next     uint64
	busy     map[cuda.Stream]chan struct{} // closed when the stream's kernel ends
	recorded map[cuda.Event]chan struct{}
}

// newStandIn returns a GPU that can do everything.
func newStandIn() *standIn {
	return &standIn{
		attributes: map[cuda.Attribute]int{
			cuda.RDMASupported: 1, cuda.DMABUFSupported: 1, cuda.FlushOptions: 1, cuda.WritesOrdering: 100,
		},
		failing: map[string]cuda.Result{}, memory: map[uint64][]byte{}, calls: map[string]int{},
		lent: map[string]int{"context": 1},
		busy: map[cuda.Stream]chan struct{}{}, recorded: map[cuda.Event]chan struct{}{},
	}
}

// open checks at the end of the test that the device gave everything back.
func (s *standIn) open(t *testing.T, paths ...Path) *Device {
	t.Helper()
	t.Cleanup(func() {
		if maps.DeleteFunc(s.lent, func(_ string, n int) bool { return n == 0 }); len(s.lent) > 0 {
			t.Errorf("the driver is still owed %v", s.lent)
		}
	})
	return closing(t, expect.Value(newDevice(s, 0, paths))(t))
}

// call counts a call, and a change in what is lent unless the call fails.
func (s *standIn) call(name, resource string, change int) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.calls[name]++
	if result := s.failing[name]; result != 0 {
		return &cuda.Error{Call: name, Result: result}
	}
	s.lent[resource] += change
	return nil
}

func (s *standIn) handle() uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.next++
	return s.next
}

// malloc is the application's. Its memory is dirty, and aligned to no page.
func (s *standIn) malloc(size int) uint64 {
	pointer := s.handle()<<32 + 512
	s.mu.Lock()
	defer s.mu.Unlock()
	s.memory[pointer] = slices.Repeat([]byte{0xdd}, size)
	return pointer
}

// launch starts a kernel, which runs until finish is called.
func (s *standIn) launch(stream Stream) (finish func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	done := make(chan struct{})
	s.busy[cuda.Stream(stream)] = done
	return func() { close(done) }
}

func (s *standIn) allocation(pointer uint64) (start uint64, bytes []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for start, bytes := range s.memory {
		if (span{start, len(bytes)}).contains(pointer) {
			return start, bytes
		}
	}
	return 0, nil
}

func (s *standIn) bytes(pointer uint64, size int) []byte {
	start, bytes := s.allocation(pointer)
	return bytes[pointer-start:][:size]
}

func (*standIn) Name() string                      { return "Stand-in GPU" }
func (s *standIn) Close() error                    { return s.call("Close", "context", -1) }
func (s *standIn) Free(uint64) error               { return s.call("Free", "memory", -1) }
func (s *standIn) SyncMemops(uint64) error         { return s.call("SyncMemops", "", 0) }
func (s *standIn) CloseExport(int) error           { return s.call("CloseExport", "descriptor", -1) }
func (s *standIn) Flush() error                    { return s.call("Flush", "", 0) }
func (s *standIn) Pin([]byte) error                { return s.call("Pin", "pin", 1) }
func (s *standIn) Unpin([]byte) error              { return s.call("Unpin", "pin", -1) }
func (s *standIn) DestroyStream(cuda.Stream) error { return s.call("DestroyStream", "stream", -1) }
func (s *standIn) DestroyEvent(cuda.Event) error   { return s.call("DestroyEvent", "event", -1) }

func (s *standIn) Alloc(size int) (uint64, error) {
	return s.malloc(size), s.call("Alloc", "memory", 1)
}

func (s *standIn) NewStream() (cuda.Stream, error) {
	return cuda.Stream(1000 + s.handle()), s.call("NewStream", "stream", 1)
}

func (s *standIn) NewEvent() (cuda.Event, error) {
	return cuda.Event(s.handle()), s.call("NewEvent", "event", 1)
}

func (s *standIn) Attribute(attribute cuda.Attribute) (int, error) {
	return s.attributes[attribute], s.call("Attribute", "", 0)
}

func (s *standIn) PointerAttribute(pointer uint64, attribute cuda.PointerAttribute) (uint64, error) {
	start, bytes := s.allocation(pointer)
	if bytes == nil {
		return 0, &cuda.Error{Call: "PointerAttribute", Result: cuda.InvalidValue}
	}
	values := map[cuda.PointerAttribute]uint64{
		cuda.MemoryType: cuda.DeviceMemory, cuda.DeviceOrdinal: s.ordinal, cuda.RangeStart: start, cuda.RangeSize: uint64(len(bytes)),
	}
	if s.managed {
		values[cuda.IsManaged] = 1
	}
	return values[attribute], nil
}

const standInDescriptor = 77

func (s *standIn) Export(pointer uint64, size int) (int, error) {
	if (pointer|uint64(size))%uint64(os.Getpagesize()) != 0 {
		return 0, &cuda.Error{Call: "Export", Result: cuda.InvalidValue}
	}
	s.exported = span{pointer, size}
	return standInDescriptor, s.call("Export", "descriptor", 1)
}

func (s *standIn) Zero(pointer uint64, size int, _ cuda.Stream) error {
	clear(s.bytes(pointer, size))
	return s.call("Zero", "", 0)
}

func (s *standIn) Upload(to uint64, from []byte, _ cuda.Stream) error {
	copy(s.bytes(to, len(from)), from)
	return s.call("Upload", "", 0)
}

func (s *standIn) Download(to []byte, from uint64, _ cuda.Stream) error {
	copy(to, s.bytes(from, len(to)))
	return s.call("Download", "", 0)
}

func (s *standIn) Record(event cuda.Event, stream cuda.Stream) error {
	s.mu.Lock()
	s.recorded[event] = s.busy[stream]
	s.mu.Unlock()
	return s.call("Record", "", 0)
}

func (s *standIn) Wait(event cuda.Event) error {
	s.mu.Lock()
	done := s.recorded[event]
	s.mu.Unlock()
	if done != nil {
		<-done
	}
	return s.call("Wait", "", 0)
}

func (s *standIn) Synchronize() error {
	s.mu.Lock()
	kernels := slices.Collect(maps.Values(s.busy))
	s.mu.Unlock()
	for _, done := range kernels {
		<-done
	}
	return s.call("Synchronize", "", 0)
}

// A card is a connection on an RDMA device, which takes the kinds of memory that it has no error for.
type card struct {
	domain                verbena.Domain
	dmabuf, peermem, host error
	fd, offset            int
	registered            span
}

var errCard = errors.New("the card refuses")

func (c *card) region(refusal error, buf []byte, access verbena.Access) (*verbena.Region, error) {
	if refusal != nil {
		return nil, refusal
	}
	return c.domain.Register(buf, access)
}

func (c *card) Register(buf []byte, access verbena.Access) (*verbena.Region, error) {
	return c.region(c.host, buf, access)
}

func (c *card) RegisterDMABUF(fd, offset, length int, access verbena.Access) (*verbena.Region, error) {
	c.fd, c.offset = fd, offset
	return c.region(c.dmabuf, make([]byte, length), access)
}

func (c *card) RegisterDeviceMemory(address uint64, length int, access verbena.Access) (*verbena.Region, error) {
	c.registered = span{address, length}
	return c.region(c.peermem, make([]byte, length), access)
}

func (c *card) alloc(d *Device, size int) (*Buffer, error) {
	return d.newBuffer(c, verbena.RemoteWrite, func(b *Buffer) error { return b.allocate(size) })
}

func (c *card) adopt(d *Device, s span) (*Buffer, error) {
	return d.newBuffer(c, verbena.RemoteWrite, func(b *Buffer) error { return b.adopt(s) })
}
