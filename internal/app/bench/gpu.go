package bench

import (
	"cmp"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"sync"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/gpu"
)

const (
	maxGPU = 254 // a request has one byte for it, and 0 is none
	// maxGPUReport is far above the longest reason.
	maxGPUReport = 4096
)

// A GPU says where an end's messages were, and how the network reached them. A
// server's text is untrusted.
type GPU struct {
	Index int      `json:"index"`
	Name  string   `json:"name"`
	Path  gpu.Path `json:"path"`
	Why   string   `json:"why"`
	Flush bool     `json:"flush"`
}

// GPUs are those of a run. An end that used host memory has nil.
type GPUs struct {
	Client *GPU `json:"client"`
	Server *GPU `json:"server"`
}

// An openGPU is a device and its number.
type openGPU struct {
	*gpu.Device
	index int
}

func open(index int) (*openGPU, error) {
	device, err := gpu.Open(index)
	if err != nil {
		return nil, err
	}
	return &openGPU{device, index}, nil
}

func (g *openGPU) describe() *GPU {
	if g == nil {
		return nil
	}
	route := g.Route()
	return &GPU{Index: g.index, Name: g.Name(), Path: route.Path, Why: route.Why, Flush: route.Flush}
}

// A gpuPool makes the buffers of one measurement's flows, and closes them together.
type gpuPool struct {
	*openGPU
	mu      sync.Mutex
	buffers []*gpu.Buffer
}

// newPool returns nil, which stands for host memory, if g is nil.
func (g *openGPU) newPool() *gpuPool {
	if g == nil {
		return nil
	}
	return &gpuPool{openGPU: g}
}

func (p *gpuPool) alloc(conn *verbena.Conn, size int, access verbena.Access) (*gpu.Buffer, error) {
	b, err := p.Alloc(conn, size, access)
	if err == nil {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.buffers = append(p.buffers, b)
	}
	return b, err
}

// drain is for when the connections have ended.
func (p *gpuPool) drain() {
	if p == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, b := range p.buffers {
		_ = b.Close() // the measurement is over, and has met any fault of the GPU's
	}
}

// lendGPU opens a server's GPU for as long as conn lasts. The GPU also stays open while
// inUse is locked.
func lendGPU(conn *verbena.Conn, index int, inUse *sync.Mutex) (*gpuPool, error) {
	device, err := open(index)
	if err != nil {
		return nil, fmt.Errorf("at the server, %w", err)
	}
	pool := device.newPool()
	go func() {
		<-conn.Done()
		inUse.Lock()
		defer inUse.Unlock()
		pool.drain()
		_ = device.Close()
	}()
	return pool, nil
}

// appendGPU ends a reply with where the client can read the server's GPU, as JSON. The
// reply itself is too short for the reasons.
func appendGPU(reply []byte, conn *verbena.Conn, described *GPU) ([]byte, error) {
	text, err := json.Marshal(described)
	if err != nil {
		return nil, err
	}
	region, err := conn.Register(text, verbena.RemoteRead)
	if err != nil {
		return nil, err
	}
	remote, err := conn.Remote(region)
	if err != nil {
		return nil, err
	}
	return remote.AppendBinary(reply)
}

func readServerGPU(ctx context.Context, conn *verbena.Conn) (*GPU, error) {
	reply := conn.Info().PrivateData
	var remote verbena.Remote
	offset := min(endOffset+binary.Size(wireEnd{}), len(reply))
	if remote.UnmarshalBinary(reply[offset:]) != nil || remote.Len == 0 || remote.Len > maxGPUReport {
		return nil, fmt.Errorf("%w: the server does not describe its GPU", errProtocol)
	}
	text, err := conn.Alloc(int(remote.Len), verbena.ReadTarget)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(conn.Read(ctx, text.Slice(0, text.Len()), remote), text.Close()); err != nil {
		return nil, err
	}
	described := new(GPU)
	if json.Unmarshal(text.Bytes(), described) != nil {
		return nil, fmt.Errorf("%w: the server's description of its GPU is garbled", errProtocol)
	}
	return described, nil
}

// A store is the memory that a flow's messages leave from or land in.
type store struct {
	*verbena.Region
	onGPU *gpu.Buffer // nil in host memory
}

func (f *flow) newStore(size int64, access verbena.Access) (s store, err error) {
	if f.gpus == nil {
		s.Region, err = f.conn.Alloc(int(size), access)
	} else if s.onGPU, err = f.gpus.alloc(f.conn, int(size), access); err == nil {
		s.Region = s.onGPU.Region()
	}
	return s, err
}

// produce readies a tracked message for the network, as the program that made it would.
func (f *flow) produce(s store, p pattern, message uint64) {
	if s.onGPU == nil {
		if f.verify {
			p.fill(f.buffer(s, message).Bytes(), message)
		}
		return
	}
	offset := f.offset(message)
	if f.verify {
		p.fill(f.scratch, message)
		f.gpuErr = cmp.Or(f.gpuErr, f.gpus.Upload(s.onGPU.Pointer()+uint64(offset), f.scratch))
	}
	f.gpuErr = cmp.Or(f.gpuErr, s.onGPU.Leaving(offset, f.size))
}

// consume takes a tracked message from the network, and checks it where a kernel would read it.
func (f *flow) consume(s store, p pattern, message uint64) {
	if s.onGPU == nil {
		if f.verify {
			f.findings.checkMessage(f.buffer(s, message).Bytes(), p)
		}
		return
	}
	offset := f.offset(message)
	f.gpuErr = cmp.Or(f.gpuErr, s.onGPU.Arrived(offset, f.size))
	if f.verify {
		f.gpuErr = cmp.Or(f.gpuErr, f.gpus.Download(f.scratch, s.onGPU.Pointer()+uint64(offset)))
		f.findings.checkMessage(f.scratch, p)
	}
}

func (o Options) usesGPU() bool { return o.GPU != nil || o.RemoteGPU != nil }

func (o Options) checkGPUs() error {
	for _, index := range []*int{o.GPU, o.RemoteGPU} {
		if index != nil && (*index < 0 || *index > maxGPU) {
			return fmt.Errorf("--gpu and --remote-gpu take a GPU's number in CUDA, from 0 to %d", maxGPU)
		}
	}
	for _, op := range o.Ops {
		if o.usesGPU() && (op == Send || op == Atomic) {
			return fmt.Errorf("--op %v does not go with GPU memory; measure write or read", op)
		}
	}
	return nil
}
