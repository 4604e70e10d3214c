package bench

import (
	"bytes"
	"encoding/binary"
	"testing"

	"github.com/verbena-rdma/verbena"
)

func FuzzParseRequest(f *testing.F) {
	for _, opts := range everyKind() {
		for _, opts.Verify = range []bool{false, true} {
			r := opts.plan()[0]
			r.target = verbena.Remote{Addr: 4096, Len: 1 << 40, Key: 7}
			f.Add(marshal(f, r))
		}
	}
	f.Add([]byte(magic))
	f.Fuzz(func(t *testing.T, data []byte) {
		r, err := parseRequest(data)
		if err != nil {
			return
		}
		if again, err := parseRequest(marshal(t, r)); err != nil || again != r {
			t.Errorf("%+v came back as %+v, %v", r, again, err)
		}
		if l := r.layout(server); l.receives > ServerRecvDepth || l.inboxStride < maxNoteSize || r.serverMemory() < int64(r.size) {
			t.Errorf("%+v has the layout %+v, in %d bytes", r, l, r.serverMemory())
		}
	})
}

func FuzzParseReply(f *testing.F) {
	good, _ := marshalReply(verbena.Remote{Len: DefaultBandwidthSize})
	f.Add(good)
	f.Add(header())
	r := Options{}.plan()[0]
	f.Fuzz(func(t *testing.T, data []byte) {
		if target, err := r.parseReply(data); err == nil && target.Len < DefaultBandwidthSize {
			t.Errorf("accepted %d bytes of memory", target.Len)
		}
	})
}

func FuzzParseReport(f *testing.F) {
	f.Add(make([]byte, reportSize))
	f.Add(bytes.Repeat([]byte{0xff}, reportSize))
	f.Fuzz(func(t *testing.T, data []byte) {
		r, err := parseReport(data, report{Completed: 1, Retransmits: 1})
		if err != nil {
			return
		}
		again := make([]byte, reportSize)
		r.put(again)
		if r.Completed == 0 || r.Retransmits == 0 || !bytes.HasPrefix(data, again[:binary.Size(r)]) {
			t.Errorf("%x was read as %+v", data, r)
		}
	})
}

func FuzzParseNote(f *testing.F) {
	for payload := reportSize - 1; payload <= maxNoteSize; payload++ {
		f.Add(payload, payload)
		f.Add(noteReport.size(payload), payload)
	}
	f.Fuzz(func(t *testing.T, length, payload int) {
		n, err := parseNote(length, payload)
		if err == nil && (length == payload || n >= noteKinds || n.size(payload) != length || length > maxNoteSize) {
			t.Errorf("with a payload of %d, %d bytes are note %d", payload, length, n)
		}
	})
}

func TestClaims(t *testing.T) {
	ours := marshal(t, Options{}.plan()[0])
	if len(ours) != requestSize || !Claims(ours) || Claims(make([]byte, requestSize)) || Claims(nil) {
		t.Errorf("a request is %x; Claims must take it, and leave rping's zeros", ours)
	}
}
