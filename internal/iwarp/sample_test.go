package iwarp

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/verbena-rdma/verbena/internal/expect"
	"github.com/verbena-rdma/verbena/internal/roce/sim"
	"github.com/verbena-rdma/verbena/internal/roce/work"
)

// readSample returns the paragraphs' titles and bytes.
func readSample(t *testing.T) (titles []string, frames [][]byte) {
	for line := range strings.Lines(string(expect.Value(os.ReadFile("testdata/extensions-v1.txt"))(t))) {
		switch text, _, _ := strings.Cut(line, "#"); {
		case strings.TrimSpace(text) == "":
		case text[0] != '\t':
			titles, frames = append(titles, strings.TrimSpace(text)), append(frames, nil)
		default:
			last := &frames[len(frames)-1]
			*last = expect.Value(hex.AppendDecode(*last, []byte(strings.Join(strings.Fields(text), ""))))(t)
		}
	}
	return titles, frames
}

// TestExtensionsVersion1 repeats the recorded connection. Each end must send the recorded bytes,
// and understand them.
func TestExtensionsVersion1(t *testing.T) {
	titles, frames := readSample(t)
	sent := func(from string, frame []byte) {
		t.Helper()
		if len(frames) == 0 {
			t.Fatalf("the %s sends more: %x", from, frame)
		}
		if !strings.HasPrefix(titles[0], from) || !bytes.Equal(frame, frames[0]) {
			t.Fatalf("%s\n%x\nbut the %s sends\n%x", titles[0], frames[0], from, frame)
		}
		titles, frames = titles[1:], frames[1:]
	}
	hello := Hello{Version: 1, GUID: 0x1111111111111111, TrafficClass: 0x68, QuickAcks: true}
	for _, s := range []Startup{
		{Verbena: true, Ready: ReadyByWrite, IRD: 16, ORD: 16, PrivateData: []byte("hi"), Extension: &Extension{
			Hello: Hello{Version: 1, GUID: hello.GUID}, QP: 0x123, Token: [16]byte(pattern(16)),
		}},
		{Reply: true, Ready: ReadyByWrite, IRD: 16, ORD: 128, PrivateData: []byte("ho"), Extension: &Extension{
			Hello: Hello{Version: 1, GUID: 0x2222222222222222, QuickAcks: true}, Credits: 1,
		}},
	} {
		s.CRC, s.Revision, s.Enhanced = true, 2, true
		sent(map[bool]string{false: "dialer", true: "listener"}[s.Reply], s.Append(nil))
		if got := expect.Value(ReadStartup(bytes.NewReader(s.Append(nil)), s.Reply))(t); *got.Extension != *s.Extension {
			t.Errorf("read %+v", got.Extension)
		}
	}

	d := newEnd(t, credits(1), func(cfg *Config) { cfg.Hello, cfg.SegmentSize = &hello, 76 })
	l := newEnd(t, listener, func(cfg *Config) { cfg.Credits = 1 })
	exchange := func() {
		for d.conn.HasOutput() || l.conn.HasOutput() {
			for _, f := range splitFrames(d.stream()) {
				sent("dialer", f)
				l.feed(f)
			}
			for _, f := range splitFrames(l.stream()) {
				sent("listener", f)
				d.feed(f)
			}
		}
	}
	inbox, fetched := make([]byte, 5), make([]byte, 2*atomicSize)
	l.postRecv(inbox)
	exchange()
	d.postRequest(work.Request{Op: work.SendImm, Imm: 0xaabbccdd, Flags: work.Signaled}, []byte("hello"))
	exchange()
	d.postRequest(work.Request{Op: work.WriteImm, Imm: 7, RKey: sim.Key, RemoteAddr: sim.Base + 8, Flags: work.Signaled | work.Solicited}, pattern(56))
	exchange()
	l.postRecv()
	exchange()
	atomic := work.Request{Op: work.FetchAdd, RKey: sim.Key, RemoteAddr: sim.Base, Value: 5, Flags: work.Signaled}
	d.postRequest(atomic, fetched[:atomicSize])
	atomic.Op, atomic.Compare, atomic.Value = work.CompareSwap, 5, 9
	d.postRequest(atomic, fetched[atomicSize:])
	exchange()
	d.conn.Fail()
	d.conn.Disconnect(CutShort)
	exchange()

	d.wantSends("all has landed", work.Success, work.Success, work.Success, work.Success)
	if want := []work.Completion{
		{Op: work.Recv, Len: 5, With: work.WithImm, Imm: 0xaabbccdd},
		{ID: 1, Op: work.RecvWriteImm, Len: 56, With: work.WithImm, Imm: 7, Solicited: true},
	}; !slices.Equal(l.Receives, want) || string(inbox) != "hello" || l.conn.PeerHello != hello || l.conn.PeerEnding != CutShort {
		t.Errorf("the listener has %+v, %q, %+v and the ending %d", l.Receives, inbox, l.conn.PeerHello, l.conn.PeerEnding)
	}
	if order := binary.NativeEndian; order.Uint64(fetched[atomicSize:]) != 5 || !bytes.HasPrefix(l.Memory, append(order.AppendUint64(nil, 9), pattern(56)...)) {
		t.Errorf("fetched %x, and left %x", fetched, l.Memory[:64])
	}
	if len(titles) > 0 {
		t.Errorf("never sent: %q", titles)
	}
}
