package rsh

import (
	"bytes"
	"encoding/json"
	"io"
	"strings"
	"testing"

	"github.com/verbena-rdma/verbena/internal/expect"
)

type recorded struct{ *bytes.Buffer }

func (recorded) Decline() {}

func (r recorded) Next(limit int) ([]byte, error) {
	if r.Len() == 0 {
		return nil, io.EOF
	}
	return r.Buffer.Next(limit), nil
}

type output struct{ strings.Builder }

func (o *output) Close() error {
	o.WriteString("<closed>")
	return nil
}

func receive(frames string) (r receiver, stdout, stderr string, err error) {
	var out, errOut output
	r = receiver{ch: recorded{bytes.NewBufferString(frames)}, stdout: &out, stderr: &errOut}
	err = r.receive()
	return r, out.String(), errOut.String(), err
}

const version1 = "\x01\x00\x00\x00\x03out" + "\x02\x00\x00\x00\x03err" + "\x01\x00\x00\x00\x00" + "\x02\x00\x00\x00\x00" +
	"\x03\x00\x00\x00\x0b\xff9 (killed)"

func TestVersion1(t *testing.T) {
	var req request
	expect.OK(t, json.Unmarshal([]byte(`{"command":"bHMg/w==","port":9000,"revision":1}`), &req))
	if string(req.Command) != "ls \xff" || req.Port != 9000 {
		t.Errorf("got the request %+v", req)
	}
	r, stdout, stderr, err := receive(version1)
	expect.OK(t, err)
	if want := (Exit{Status: 255, Signal: "9 (killed)", Complained: true}); r.exit != want || stdout != "out<closed>" || stderr != "err" {
		t.Errorf("got %+v, %q and %q", r.exit, stdout, stderr)
	}
}

func TestNoOtherEndPassesForAnExit(t *testing.T) {
	wrong := []string{version1 + "x", "\x09\x00\x00\x00\x00", "\x03\x00\x00\x00\x00", "\x03\x00\x00\x01\x00" + strings.Repeat("x", 256)}
	for n := range len(version1) {
		wrong = append(wrong, version1[:n])
	}
	for _, frames := range wrong {
		_, _, _, err := receive(frames)
		expect.Err(t, err, errMalformed)
	}
}
