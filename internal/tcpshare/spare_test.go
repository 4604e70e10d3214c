package tcpshare

import (
	"io"
	"net"
	"net/netip"
	"sync"
	"syscall"
	"testing"

	"github.com/verbena-rdma/verbena/internal/expect"
	"github.com/verbena-rdma/verbena/internal/iwarp"
)

// startDevice holds a TCP port as an iWARP device does, and rejects the question with what answer returns.
func startDevice(t *testing.T, answer <-chan string) netip.AddrPort {
	device := expect.Value(net.Listen("tcp", "127.0.0.1:0"))(t)
	var serving sync.WaitGroup
	t.Cleanup(serving.Wait)
	t.Cleanup(func() { device.Close() })
	serving.Go(func() {
		conn, err := device.Accept()
		if err != nil {
			return
		}
		defer conn.Close()
		if request, err := iwarp.ReadStartup(conn, false); err == nil && AsksForSpare(request.PrivateData) {
			request.Reply, request.Rejected, request.PrivateData = true, true, []byte(<-answer)
			_, _ = conn.Write(request.Append(nil))
		}
	})
	return device.Addr().(*net.TCPAddr).AddrPort()
}

func wantToReach(t *testing.T, ln net.Listener) {
	t.Helper()
	const greeting = "greeting"
	dialed := expect.Value(Dial(t.Context(), ln.Addr().String(), 0, false))(t)
	defer dialed.Close()
	expect.Value(io.WriteString(dialed, greeting))(t)
	accepted := expect.Value(ln.Accept())(t)
	defer accepted.Close()
	got := make([]byte, len(greeting))
	if expect.Value(io.ReadFull(accepted, got))(t); string(got) != greeting || accepted.LocalAddr().String() != ln.Addr().String() {
		t.Errorf("got %q at %v, want the greeting at %v", got, accepted.LocalAddr(), ln.Addr())
	}
}

func TestDialFindsTheSparePort(t *testing.T) {
	answer := make(chan string, 1)
	addr := startDevice(t, answer)
	spare := expect.Value(ListenSpare(addr, addr.Port()))(t) // which is taken
	defer spare.Close()
	answer <- DescribeSpare(spare)
	ln := expect.Value(Listen(addr, "greet"))(t)
	defer ln.Close()
	wantToReach(t, ln)
}

func TestDeviceWithNoSparePortIsARefusal(t *testing.T) {
	answer := make(chan string, 1)
	answer <- DescribeSpare(nil)
	expect.Err(t, expect.ErrOf(Dial(t.Context(), startDevice(t, answer).String(), 0, false)), syscall.ECONNREFUSED, "iWARP device")
}

// A soft iWARP listener would take the question for a dialer.
func TestNoListenerSeesTheQuestion(t *testing.T) {
	ln := expect.Value(Listen(netip.MustParseAddrPort("127.0.0.1:0"), "greet"))(t)
	defer ln.Close()
	mpa := expect.Value(Listen(ln.Addr().(*net.TCPAddr).AddrPort(), iwarp.Magic))(t)
	var accepting sync.WaitGroup
	defer accepting.Wait()
	defer mpa.Close()
	accepting.Go(func() {
		if conn, err := mpa.Accept(); err == nil {
			conn.Close()
			t.Error("the iWARP listener got a connection")
		}
	})
	wantToReach(t, ln)
}

// Released versions send and read these bytes, so never change them.
func TestTheQuestionAndItsAnswer(t *testing.T) {
	if want := "MPA ID Req Frame\x50\x02\x00\x0c\x00\x01\x00\x0a\x89VRBPORT"; string(question) != want {
		t.Errorf("the question is %q, want %q", question, want)
	}
	if got, want := DescribeSpare(nil), "\x89VRBPORT\x00\x00"; got != want {
		t.Errorf("the answer is %q, want %q", got, want)
	}
}
