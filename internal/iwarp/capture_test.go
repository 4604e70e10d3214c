package iwarp

import (
	"bytes"
	"encoding/binary"
	"os"
	"testing"

	"github.com/verbena-rdma/verbena/internal/expect"
	"github.com/verbena-rdma/verbena/internal/roce/work"
)

// A capturedSegment is the data of a TCP segment. siw puts one frame in each.
type capturedSegment struct {
	fromDialer bool
	data       []byte
}

func readCapture(t *testing.T) (segments []capturedSegment) {
	const fileHeader, recordHeader, ethernetHeader, rpingPort = 24, 16, 14, 7174
	for file := expect.Value(os.ReadFile("testdata/rping-4000B.pcap"))(t)[fileHeader:]; len(file) > 0; {
		end := recordHeader + binary.LittleEndian.Uint32(file[8:])
		ip := file[recordHeader+ethernetHeader : end]
		tcp := ip[ip[0]&15*4 : be.Uint16(ip[2:])]
		if data := tcp[tcp[12]>>4*4:]; len(data) > 0 {
			segments = append(segments, capturedSegment{be.Uint16(tcp[2:]) == rpingPort, data})
		}
		file = file[end:]
	}
	return segments
}

func TestStartupFramesOfSiw(t *testing.T) {
	for _, seg := range readCapture(t)[:2] {
		want := Startup{Reply: !seg.fromDialer, Revision: 2, Enhanced: true, IRD: 1, ORD: 1}
		if ours := want.Append(nil); !bytes.Equal(ours, seg.data) {
			t.Errorf("ours is %x, and siw's %x", ours, seg.data)
		}
		if got := expect.Value(ReadStartup(bytes.NewReader(seg.data), want.Reply))(t); !bytes.Equal(got.Append(nil), seg.data) {
			t.Errorf("read %+v", got)
		}
	}
}

const rpingSize = 4000

// An rpingHost has the regions that rping's messages name.
type rpingHost struct {
	*host
	regions map[uint32]rpingRegion
}

type rpingRegion struct {
	addr   uint64
	memory []byte
}

func (h rpingHost) Resolve(key uint32, addr uint64, length uint32, _ work.Access) []byte {
	return h.regions[key].memory[addr-h.regions[key].addr:][:length]
}

// TestReplayOfSiw takes each host's place in turn. It gets what that host got, and must send what
// it sent. Only the sink of a READ differs, which each end chooses for itself.
func TestReplayOfSiw(t *testing.T) {
	capture := readCapture(t)[2:]
	// payloadFrom joins the frames of the next message with that opcode.
	payloadFrom := func(i int, op opcode) (data []byte) {
		for ; len(data) < rpingSize; i++ {
			if seg := parse(capture[i].data); seg.op == op {
				data = append(data, seg.payload...)
			}
		}
		return data
	}
	for _, dialer := range []bool{true, false} {
		s := newEnd(t)
		h := rpingHost{s.host, make(map[uint32]rpingRegion)}
		// With these frames a tagged payload has siw's size.
		s.conn = NewConn(s.now, h, Config{Dialer: dialer, Reads: 1, SegmentSize: 1428 + untaggedHeader + crcSize})
		var ours [][]byte
		var sinkAddr uint64
		got, want := map[int][]byte{}, map[int][]byte{}
		for i, captured := range capture {
			theirs := bytes.Clone(captured.data)
			seg := parse(theirs)
			if captured.fromDialer != dialer {
				switch seg.op {
				case opSend:
					got[i], want[i] = make([]byte, len(seg.payload)), seg.payload
					s.postRecv(got[i])
				case opReadResponse:
					be.PutUint32(theirs[4:], anySTag)
					be.PutUint64(theirs[8:], seg.offset-sinkAddr)
				case opReadRequest:
					copy(h.regions[be.Uint32(seg.payload[16:])].memory, payloadFrom(i, opReadResponse))
				case opWrite:
					if region := h.regions[seg.word]; seg.offset == region.addr {
						got[i], want[i] = region.memory, payloadFrom(i, opWrite)
					}
				}
				s.feed(theirs)
				continue
			}
			r := work.Request{Flags: work.Signaled}
			switch {
			case len(ours) > 0:
			case seg.op == opSend:
				h.regions[be.Uint32(seg.payload[8:])] = rpingRegion{be.Uint64(seg.payload), make([]byte, rpingSize)}
				s.post(work.Send, seg.payload)
			case seg.op == opWrite:
				r.Op, r.RKey, r.RemoteAddr = work.Write, seg.word, seg.offset
				s.postRequest(r, payloadFrom(i, opWrite))
			case seg.op == opReadRequest:
				r.Op, r.RKey, r.RemoteAddr = work.Read, be.Uint32(seg.payload[16:]), be.Uint64(seg.payload[20:])
				sinkAddr, got[i], want[i] = be.Uint64(seg.payload[4:]), make([]byte, rpingSize), payloadFrom(i, opReadResponse)
				s.postRequest(r, got[i])
				copy(theirs[untaggedHeader:], words(anySTag, 0, 0))
			}
			ours = append(ours, splitFrames(s.stream())...)
			if len(ours) == 0 || !bytes.Equal(ours[0], theirs) {
				t.Fatalf("frame %d: ours are\n%x\nand siw's is\n%x", i, ours, theirs)
			}
			ours = ours[1:]
		}
		if len(ours) > 0 || s.conn.Failed() || s.conn.MidMessage() || len(s.Sends) != int(s.nextID) || len(s.Receives) != int(s.posted) {
			t.Errorf("%d frames are left over; %v, %v, %v", len(ours), s.Sends, s.Receives, s.Failures)
		}
		for i := range want {
			if !bytes.Equal(got[i], want[i]) {
				t.Errorf("the message at frame %d has other data", i)
			}
		}
	}
}
