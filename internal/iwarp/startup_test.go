package iwarp

import (
	"bytes"
	"io"
	"reflect"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/verbena-rdma/verbena/internal/expect"
)

var startups = []Startup{
	{Revision: 1, Markers: true, PrivateData: pattern(maxPrivateData)},
	{Revision: 2, CRC: true, Enhanced: true, IRD: 16, ORD: depthMask, Ready: ReadyByWrite | ReadyByRead, Verbena: true, PrivateData: []byte{}},
	{Reply: true, Rejected: true, Revision: 2, Enhanced: true, Ready: ReadyByRead, PrivateData: pattern(3)},
	{Reply: true, Revision: 2, PrivateData: pattern(5), Extension: &Extension{Hello{Version: 1, GUID: 2, QuickAcks: true}, 9, 3, 4, [16]byte{5}}},
}

func TestReadStartupTakesItsFrameAndNoMore(t *testing.T) {
	for _, want := range startups {
		wire := want.Append(nil)
		r := bytes.NewReader(append(wire, "next"...))
		if got := expect.Value(ReadStartup(iotest.HalfReader(r), want.Reply))(t); !reflect.DeepEqual(*got, want) || r.Len() != len("next") {
			t.Errorf("read %+v and left %d bytes, want %+v", got, r.Len(), want)
		}
		for cut := range wire {
			if _, err := ReadStartup(bytes.NewReader(wire[:cut]), want.Reply); err == nil {
				t.Fatalf("%d of %d bytes make a frame", cut, len(wire))
			}
		}
	}
}

func TestOtherProtocolsAreKnownWithoutWaiting(t *testing.T) {
	for _, greeting := range []string{"G", "SSH-2.0-x\r\n", replyKey, requestKey + "\x00\x02\x02\x01"} {
		r := io.MultiReader(strings.NewReader(greeting), iotest.ErrReader(iotest.ErrTimeout))
		expect.Err(t, expect.ErrOf(ReadStartup(r, false)), ErrNotMPA)
	}
}

func TestLaterVersionMayHaveALongerExtension(t *testing.T) {
	wire := startups[3].Append(nil)
	wire[startupHeader+4] += 2
	if got := expect.Value(ReadStartup(bytes.NewReader(wire), true))(t); got.Extension == nil || !bytes.Equal(got.PrivateData, pattern(5)[2:]) {
		t.Errorf("read %+v", got)
	}
}

func FuzzReadStartup(f *testing.F) {
	for _, s := range startups {
		f.Add(s.Append(nil), s.Reply)
	}
	f.Fuzz(func(t *testing.T, wire []byte, reply bool) {
		s, err := ReadStartup(bytes.NewReader(wire), reply)
		if err != nil {
			return
		}
		if again := expect.Value(ReadStartup(bytes.NewReader(s.Append(nil)), reply))(t); !reflect.DeepEqual(again, s) {
			t.Errorf("%+v is read back as %+v", s, again)
		}
	})
}
