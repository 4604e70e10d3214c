package byhand

import (
	"bytes"
	"errors"
	"io"
	"reflect"
	"strings"
	"testing"

	"github.com/verbena-rdma/verbena/internal/provider"
)

func encode(m Message) []byte {
	var b bytes.Buffer
	_ = Write(&b, &m)
	return b.Bytes()
}

func request() Message {
	return Message{Version: 1, Type: Request, QP: 17, PSN: Max24, LID: 3, MTU: 4096, Reads: 16, GIDs: gids("ib fe80::1"), Data: []byte("hi")}
}

func samples() []Message {
	reply := request()
	reply.Type, reply.GIDs, reply.Data = Reply, gids("v2 192.0.2.1", "v2 192.0.2.2"), make([]byte, provider.MaxAcceptData)
	return []Message{
		request(), reply,
		{Version: 1, Type: Ready, Data: []byte{}},
		{Version: 1, Type: Reject, Data: []byte("no")},
		{Version: 1, Type: Mismatch, GIDs: Kinds(gids("v1 fe80::1", "v2 192.0.2.1")), Data: []byte{}},
	}
}

func TestReadRefuses(t *testing.T) {
	changed := func(change func(*Message)) []byte {
		m := request()
		change(&m)
		return encode(m)
	}
	patched := func(at int, to byte) []byte {
		b := encode(request())
		b[at] = to
		return b
	}
	for name, c := range map[string]struct {
		input []byte
		want  error
	}{
		"another protocol":     {[]byte("GET / HTTP/1.1\r\n"), ErrMalformed},
		"another version":      {patched(len(Magic), 3), ErrVersion},
		"an unknown type":      {patched(len(Magic)+1, 99), ErrMalformed},
		"a huge length":        {patched(len(Magic)+2, 0xff), ErrMalformed},
		"a tiny length":        {patched(len(Magic)+3, 1), ErrMalformed},
		"too few GIDs":         {patched(headerSize+fixedSize-1, 2), ErrMalformed},
		"an unknown kind":      {patched(headerSize+fixedSize, 9), ErrMalformed},
		"half a message":       {encode(request())[:20], io.ErrUnexpectedEOF},
		"a management QP":      {changed(func(m *Message) { m.QP = 1 }), ErrMalformed},
		"a wide PSN":           {changed(func(m *Message) { m.PSN++ }), ErrMalformed},
		"an odd MTU":           {changed(func(m *Message) { m.MTU = 1500 }), ErrMalformed},
		"no GID":               {changed(func(m *Message) { m.GIDs = nil }), ErrMalformed},
		"too much data":        {changed(func(m *Message) { m.Data = make([]byte, provider.MaxDialData+1) }), ErrMalformed},
		"version 2 cut short":  {patched(len(Magic), 2), ErrMalformed},
		"a high service level": {changed(func(m *Message) { m.Version, m.ServiceLevel = 2, 16 }), ErrMalformed},
		"too many keys":        {changed(func(m *Message) { m.Version, m.PKeys = 2, make([]uint16, MaxPKeys+1) }), ErrMalformed},
		"a reply of no keys":   {changed(func(m *Message) { *m = samples()[1]; m.Version = 2 }), ErrMalformed},
		"a reply of one GID":   {changed(func(m *Message) { m.Type = Reply }), ErrMalformed},
	} {
		if _, err := Read(bytes.NewReader(c.input)); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
	}
}

func FuzzRead(f *testing.F) {
	for _, m := range samples() {
		f.Add(encode(m))
	}
	f.Add(encode(trial()))
	f.Fuzz(func(t *testing.T, input []byte) {
		r := bytes.NewReader(input)
		m, err := Read(r)
		used := input[:len(input)-r.Len()]
		if len(used) > headerSize+maxBody && !errors.Is(err, ErrVersion) {
			t.Fatalf("read %d bytes", len(used))
		}
		if err != nil {
			return
		}
		if again, err := Read(bytes.NewReader(encode(*m))); err != nil || !reflect.DeepEqual(again, m) {
			t.Fatalf("%x was written back as %+v, %v", used, again, err)
		}
		Describe(m.GIDs)
		if i, j, ok := Pair(m.GIDs, m.GIDs); ok && m.GIDs[i].Kind != m.GIDs[j].Kind {
			t.Fatalf("paired %v with %v", m.GIDs[i], m.GIDs[j])
		}
	})
}

// Released versions send and read these bytes, so never change them.
func TestVersion1(t *testing.T) {
	const (
		start     = "\x89VRBHAND\x01"
		queuePair = "\x00\x00\x00\x11\x00\xff\xff\xff\x00\x03\x10\x00\x10"
		linkLocal = "\xfe\x80\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00"
		mapped    = "\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\xff\xff"
	)
	zeros := func(n int) string { return string(make([]byte, n)) }
	recorded := []string{
		start + "\x01\x00\x21" + queuePair + "\x01\x01" + linkLocal + "\x01hi",
		start + "\x02\x00\xf4" + queuePair + "\x02\x03" + mapped + "\xc0\x00\x02\x01\x03" + mapped + "\xc0\x00\x02\x02" + zeros(196),
		start + "\x03\x00\x0e" + zeros(14),
		start + "\x04\x00\x10" + zeros(14) + "no",
		start + "\x05\x00\x30" + zeros(13) + "\x02\x02" + linkLocal + "\x00\x03" + mapped + zeros(4),
	}
	stream := strings.NewReader(strings.Join(recorded, ""))
	for i, m := range samples() {
		if got := encode(m); string(got) != recorded[i] {
			t.Errorf("wrote %q\nwant  %q", got, recorded[i])
		}
		if got, err := Read(stream); err != nil || !reflect.DeepEqual(*got, m) {
			t.Fatalf("read %+v, %v; want %+v", got, err, m)
		}
	}
}

func trial() Message {
	m := request()
	m.Version, m.Trial, m.Choice, m.ServiceLevel, m.PKeys, m.Port = 2, true, 3, 5, []uint16{0x7fff, 0x8012}, "mlx5_0:1"
	return m
}

func TestVersion2(t *testing.T) {
	const recorded = "\x89VRBHAND\x02\x01\x00\x32" + "\x00\x00\x00\x11\x00\xff\xff\xff\x00\x03\x10\x00\x10" +
		"\x01\x01\xfe\x80\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x01" +
		"\x01\x03\x05\x02\x08\x7f\xff\x80\x12mlx5_0:1hi"
	if got := encode(trial()); string(got) != recorded {
		t.Errorf("wrote %q\nwant  %q", got, recorded)
	}
	if got, err := Read(strings.NewReader(recorded)); err != nil || !reflect.DeepEqual(*got, trial()) {
		t.Errorf("read %+v, %v", got, err)
	}
}

// Closing TCP with bytes unread resets it, and the peer may lose the answer that names our version.
func TestAnotherVersionIsReadWhole(t *testing.T) {
	stream := strings.NewReader("\x89VRBHAND\x03\x01\x10\x00" + strings.Repeat("x", 0x1000))
	if _, err := Read(stream); !errors.Is(err, ErrVersion) || stream.Len() > 0 {
		t.Errorf("got %v, with %d bytes unread", err, stream.Len())
	}
}
