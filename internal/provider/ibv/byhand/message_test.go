package byhand

import (
	"bytes"
	"errors"
	"io"
	"reflect"
	"testing"

	"github.com/verbena-rdma/verbena/internal/provider"
)

func encode(m Message) []byte {
	var b bytes.Buffer
	_ = Write(&b, &m)
	return b.Bytes()
}

func request() Message {
	return Message{Type: Request, QP: 17, PSN: Max24, LID: 3, MTU: 4096, Reads: 16, GIDs: gids("ib fe80::1"), Data: []byte("hi")}
}

func samples() []Message {
	reply := request()
	reply.Type, reply.GIDs, reply.Data = Reply, gids("v2 192.0.2.1", "v2 192.0.2.2"), make([]byte, provider.MaxAcceptData)
	return []Message{
		request(), reply,
		{Type: Ready, Data: []byte{}},
		{Type: Reject, Data: []byte("no")},
		{Type: Mismatch, GIDs: Kinds(gids("v1 fe80::1", "v2 192.0.2.1")), Data: []byte{}},
	}
}

func TestMessagesSurviveOneStream(t *testing.T) {
	var stream bytes.Buffer
	for _, m := range samples() {
		stream.Write(encode(m))
	}
	for _, want := range samples() {
		if got, err := Read(&stream); err != nil || !reflect.DeepEqual(*got, want) {
			t.Fatalf("read %+v, %v; want %+v", got, err, want)
		}
	}
}

// Other builds read these bytes, so a change needs a new version.
func TestRequestBytes(t *testing.T) {
	const want = "\x89VRBHAND\x01\x01\x00\x21" + "\x00\x00\x00\x11\x00\xff\xff\xff\x00\x03\x10\x00\x10\x01" +
		"\x01\xfe\x80\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x01" + "hi"
	if got := encode(request()); string(got) != want {
		t.Errorf("got  %q\nwant %q", got, want)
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
		"another protocol":   {[]byte("GET / HTTP/1.1\r\n"), ErrMalformed},
		"another version":    {patched(len(Magic), 2), ErrVersion},
		"an unknown type":    {patched(len(Magic)+1, 99), ErrMalformed},
		"a huge length":      {patched(len(Magic)+2, 0xff), ErrMalformed},
		"a tiny length":      {patched(len(Magic)+3, 1), ErrMalformed},
		"too few GIDs":       {patched(headerSize+fixedSize-1, 2), ErrMalformed},
		"an unknown kind":    {patched(headerSize+fixedSize, 9), ErrMalformed},
		"half a message":     {encode(request())[:20], io.ErrUnexpectedEOF},
		"a management QP":    {changed(func(m *Message) { m.QP = 1 }), ErrMalformed},
		"a wide PSN":         {changed(func(m *Message) { m.PSN++ }), ErrMalformed},
		"an odd MTU":         {changed(func(m *Message) { m.MTU = 1500 }), ErrMalformed},
		"no GID":             {changed(func(m *Message) { m.GIDs = nil }), ErrMalformed},
		"too much data":      {changed(func(m *Message) { m.Data = make([]byte, provider.MaxDialData+1) }), ErrMalformed},
		"a reply of one GID": {changed(func(m *Message) { m.Type = Reply }), ErrMalformed},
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
	f.Fuzz(func(t *testing.T, input []byte) {
		r := bytes.NewReader(input)
		m, err := Read(r)
		used := input[:len(input)-r.Len()]
		if len(used) > headerSize+maxBody {
			t.Fatalf("read %d bytes", len(used))
		}
		if err != nil {
			return
		}
		if again := encode(*m); !bytes.Equal(again, used) {
			t.Fatalf("%x was written back as %x", used, again)
		}
		Describe(m.GIDs)
		if i, j, ok := Pair(m.GIDs, m.GIDs); ok && m.GIDs[i].Kind != m.GIDs[j].Kind {
			t.Fatalf("paired %v with %v", m.GIDs[i], m.GIDs[j])
		}
	})
}
