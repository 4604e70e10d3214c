package transport

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/bits"
	"math/rand/v2"
	"net"
	"net/netip"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/verbena-rdma/verbena/internal/app/nvmeof/controller"
	"github.com/verbena-rdma/verbena/internal/app/nvmeof/nvmetest"
	"github.com/verbena-rdma/verbena/internal/app/nvmeof/wire"
	"github.com/verbena-rdma/verbena/internal/iwarp"
	"github.com/verbena-rdma/verbena/internal/mono"
	"github.com/verbena-rdma/verbena/internal/provider"
	"github.com/verbena-rdma/verbena/internal/provider/soft"
	"github.com/verbena-rdma/verbena/internal/tcp"
	"github.com/verbena-rdma/verbena/internal/udp"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type target struct {
	nvmetest.Initiator
	log   chan string
	stop  context.CancelFunc
	ended chan struct{}
}

func onEachWire(t *testing.T, test func(*testing.T, provider.Wire)) {
	for _, w := range []provider.Wire{provider.WireDirect, provider.WireIWARP} {
		t.Run(string(w), func(t *testing.T) { test(t, w) })
	}
}

func start(t *testing.T, w provider.Wire, disk *nvmetest.Disk) target {
	return startOn(t, soft.New(udp.System(udp.Config{}), tcp.Config{}, mono.System), w, disk)
}

func startOn(t *testing.T, p provider.Provider, w provider.Wire, disk *nvmetest.Disk) target {
	opts := provider.Options{Wire: w, PeerTimeout: nvmetest.Patience, Warn: func(string) {}}
	ln, err := p.Listen(netip.MustParseAddrPort("127.0.0.1:0"), opts)
	if err != nil {
		t.Fatal(err)
	}
	ctx, stop := context.WithCancel(context.Background())
	tg := target{
		Initiator: nvmetest.Initiator{Target: ln.Addr(), Wire: opts.Wire, NQN: "nqn.disk", HostNQN: "nqn.host"},
		log:       make(chan string, 100), stop: stop, ended: make(chan struct{}),
	}
	log := func(line string) { tg.log <- line }
	subsystem := controller.New(controller.Config{
		NQN: tg.NQN, Disks: []controller.Disk{disk}, IOQueues: controller.MaxIOQueues, LogHost: log, LogDisk: log,
		Allows: func(string, netip.Addr) bool { return true },
	})
	go func() {
		defer close(tg.ended)
		if err := Serve(ctx, ln, subsystem, log); err != nil {
			t.Error(err)
		}
	}()
	t.Cleanup(func() {
		stop()
		<-tg.ended
	})
	return tg
}

func (tg target) awaitLog(t *testing.T, words string) {
	t.Helper()
	for timeout := time.After(nvmetest.Patience); ; {
		select {
		case line := <-tg.log:
			if strings.Contains(line, words) {
				return
			}
		case <-timeout:
			t.Fatalf("no %q in the log", words)
		}
	}
}

func wantEnd(t *testing.T, q *nvmetest.Queue) {
	t.Helper()
	if r, err := q.Next(); !errors.Is(err, io.EOF) {
		t.Errorf("%+v, %v; want the connection's end", r, err)
	}
}

// Each pass fills the queue, with more data than the pool holds.
func TestFullQueuesOfEverySize(t *testing.T) {
	onEachWire(t, func(t *testing.T, w provider.Wire) {
		fillQueues(t, func(disk *nvmetest.Disk) target { return start(t, w, disk) })
	})
}

func fillQueues(t *testing.T, start func(*nvmetest.Disk) target) {
	random := rand.NewChaCha8([32]byte{})
	sizes := rand.New(random)
	counts, total := []int{2048, 2047, 1, 8, 9, 128, 129}, 0
	for len(counts) < controller.IODepth {
		counts = append(counts, 1+sizes.IntN(1<<sizes.IntN(11)))
	}
	for _, count := range counts {
		total += count
	}
	if 512*total < ioChunks*chunkSize {
		t.Fatal("the pool holds all of it")
	}
	disk := nvmetest.NewDisk(total)
	queues := start(disk).Attach(t, 2)
	pass := func(q *nvmetest.Queue, op wire.Opcode, content []byte) {
		first := 0
		for _, count := range counts {
			q.Submit(nvmetest.Blocks(op, uint64(first), count, 0), content[512*first:][:512*count])
			first += count
		}
		for range counts {
			if r, err := q.Next(); err != nil || r.Status != wire.Success {
				t.Fatalf("%+v, %v", r, err)
			}
		}
	}
	written, read := make([]byte, 512*total), make([]byte, 512*total)
	for round := range 3 { // which uses every slot again
		_, _ = random.Read(written)
		pass(queues[1+round%2], wire.Write, written)
		pass(queues[2-round%2], wire.Read, read)
		queues[1].Must(nvmetest.Command(wire.Flush, 1), nil)
		if !bytes.Equal(read, written) || !bytes.Equal(disk.Stable(), written) {
			t.Fatalf("round %d: the data differs", round)
		}
	}
}

// stallSyncs makes the disk's syncs wait for resume.
func stallSyncs(t *testing.T) (tg target, stalled chan struct{}, resume func()) {
	disk, gate := nvmetest.NewDisk(8), make(chan struct{})
	stalled, resume = make(chan struct{}, 8), sync.OnceFunc(func() { close(gate) })
	disk.Before = func(call string) error {
		if call == "sync" {
			stalled <- struct{}{}
			<-gate
		}
		return nil
	}
	tg = start(t, provider.WireDirect, disk)
	t.Cleanup(resume)
	return tg, stalled, resume
}

func TestASlowSyncHoldsUpOnlyItsOwnCommand(t *testing.T) {
	tg, stalled, resume := stallSyncs(t)
	q := tg.Attach(t, 1)[1]
	q.Submit(nvmetest.Command(wire.Flush, 1), nil)
	q.Submit(nvmetest.Blocks(wire.Write, 0, 1, nvmetest.FUA), make([]byte, 512))
	<-stalled
	<-stalled
	q.Must(nvmetest.Blocks(wire.Read, 1, 1, 0), make([]byte, 512)) // and no other response comes first
	resume()
	for range 2 {
		if r, err := q.Next(); err != nil || r.Status != wire.Success {
			t.Errorf("%+v, %v", r, err)
		}
	}
}

func TestServeOutlastsItsCommands(t *testing.T) {
	tg, stalled, resume := stallSyncs(t)
	q := tg.Attach(t, 1)[1]
	q.Submit(nvmetest.Command(wire.Flush, 1), nil)
	<-stalled
	tg.stop()
	wantEnd(t, q)
	select {
	case <-tg.ended:
		t.Error("the disks could be closed under a running command")
	case <-time.After(50 * time.Millisecond):
	}
	resume()
}

func TestMalformedCapsules(t *testing.T) { onEachWire(t, testMalformedCapsules) }

func testMalformedCapsules(t *testing.T, w provider.Wire) {
	tg := start(t, w, nvmetest.NewDisk(8))
	bystander, queues := tg.Attach(t, 1)[1], tg.Attach(t, 4)

	write := nvmetest.Blocks(wire.Write, 0, 1, 0)
	write[33], write[39] = 512>>8, 0x01 // in the capsule, which has none of it
	queues[1].Send(write[:])
	if r, err := queues[1].Next(); r.Status != wire.InvalidDataOffset || r.Queue != 1 || r.Head != 2 {
		t.Errorf("%+v, %v", r, err)
	}
	queues[1].Must(nvmetest.Command(wire.Flush, 1), nil)

	queues[2].Send(write[:63])
	wantEnd(t, queues[2])
	tg.awaitLog(t, "lost queue 2: the host sent a capsule that is shorter")
	queues[3].Send(make([]byte, capsuleSize+1))
	tg.awaitLog(t, "lost queue 3")
	write[39] = 0x40 // with a key that the host never made
	queues[4].Send(write[:])
	tg.awaitLog(t, "lost queue 4")

	if _, err := tg.Dial(t, 5, controller.IODepth+1); !errors.Is(err, wire.ErrDepth) {
		t.Errorf("too deep a queue: %v", err)
	}
	bystander.Must(nvmetest.Blocks(wire.Read, 0, 1, 0), make([]byte, 512))
}

func TestSilenceEndsAController(t *testing.T) { onEachWire(t, testSilenceEndsAController) }

func testSilenceEndsAController(t *testing.T, w provider.Wire) {
	tg := start(t, w, nvmetest.NewDisk(8))
	queues := tg.Attach(t, 1)
	queues[0].Submit(nvmetest.Command(wire.AsyncEvent, 0), nil) // it gets no response
	queues[0].Must(nvmetest.Command(wire.SetFeatures, 0, 0x0f, 100), nil)
	wantEnd(t, queues[1])
	wantEnd(t, queues[0])
	tg.awaitLog(t, "no keep-alive for 100ms")
}

func TestKeepAlivesKeepAController(t *testing.T) {
	const timeout = 1500 * time.Millisecond // long, as a busy machine must not pass for a silent host
	t.Parallel()
	tg := start(t, provider.WireDirect, nvmetest.NewDisk(8))
	tg.KeepAliveMS = uint32(timeout.Milliseconds())
	admin := tg.Attach(t, 0)[0]
	for start := time.Now(); time.Since(start) < timeout*5/4; time.Sleep(10 * time.Millisecond) {
		admin.Must(nvmetest.Command(wire.KeepAlive, 0), nil)
	}
}

func TestAHostThatServesNoReadsIsRefused(t *testing.T) {
	tg := start(t, provider.WireIWARP, nvmetest.NewDisk(8))
	conn, err := net.Dial("tcp", tg.Target.String())
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	request := iwarp.Startup{Revision: 2, Enhanced: true, IRD: 0, ORD: 16, PrivateData: make([]byte, 32)}
	if _, err := conn.Write(request.Append(nil)); err != nil {
		t.Fatal(err)
	}
	reply, err := iwarp.ReadStartup(conn, true)
	if err != nil || !reply.Rejected || !bytes.Equal(reply.PrivateData, wire.ErrIRD.PrivateData()) {
		t.Errorf("%+v, %v", reply, err)
	}
	tg.awaitLog(t, "serves no RDMA READs")
}

// A host sends a command for each response at once, and its confirmations come late.
func TestEveryResponseLeavesAReceiveForTheNextCommand(t *testing.T) {
	const depth = 4
	q := &queue{request: wire.QueueRequest{Depth: depth}, slots: make([]slot, slotsPerCommand*depth)}
	for i := range q.slots {
		q.answered.Push(&q.slots[i])
	}
	if q.postResponses(); len(q.sends) != depth {
		t.Fatalf("%d responses were sent, with receives for %d more commands", len(q.sends), depth)
	}
	q.unconfirmed--
	if q.postResponses(); len(q.sends) != depth+1 {
		t.Errorf("one confirmation released %d responses", len(q.sends)-depth)
	}
}

func TestTakeFindsTheFirstRun(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 10_000 {
		free, n := chunkSet(random.Uint64()|random.Uint64()|random.Uint64()), 1+random.IntN(adminChunks)
		var want chunkSet
		for run := chunkSet(1<<n - 1); bits.OnesCount64(uint64(run)) == n && want == 0; run <<= 1 {
			if free&run == run {
				want = run
			}
		}
		if left := free; left.take(n) != want || left != free&^want {
			t.Fatalf("%d of %064b leaves %064b", n, free, left)
		}
	}
}
