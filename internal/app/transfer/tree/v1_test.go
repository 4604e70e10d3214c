//go:build unix

package tree

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"testing"
	"time"

	"github.com/verbena-rdma/verbena/internal/expect"
)

var v1Time = time.Unix(1e9, 5000)

func v1Destination(t *testing.T) string {
	dst := t.TempDir()
	expect.OK(t, errors.Join(os.CopyFS(dst, os.DirFS("testdata/v1/destination")), os.Chtimes(dst+"/kept", v1Time, v1Time)))
	return dst
}

// Later releases must still resume a partial copy of version 1, and answer its sender alike.
func TestVersion1(t *testing.T) {
	sent, err := os.ReadFile("testdata/v1/sender.bin")
	expect.OK(t, err)
	answers, err := os.ReadFile("testdata/v1/receiver.bin")
	expect.OK(t, err)
	dst, stream := v1Destination(t), &recording{in: *bytes.NewBuffer(sent)}
	var tally Tally
	expect.OK(t, Receive(stream, Destination{Path: dst, Recursive: true}, &tally))

	described := func(mode, content, target string) string {
		return fmt.Sprintf("%s %v %d %d%s", mode, v1Time, len(content), crc32.ChecksumIEEE([]byte(content)), target)
	}
	link, err := os.Lstat(dst + "/d/link") // its mode is the system's choice
	expect.OK(t, err)
	wantSame(t, describe(t, dst), map[string]string{
		"f":      described("-rw-r-----", "the start and the end", ""),
		"kept":   described("-rw-------", "as it was", ""),
		"d":      described("drwxr-x---", "", ""),
		"d/new":  described("-rwx------", "new", ""),
		"d/link": described(link.Mode().String(), "", "../f"),
	})
	expect.ErrText(t, tally.Err(), "fifo: is a device")
	if got := stream.out.Bytes(); !bytes.Equal(got[1:], answers[1:]) || tally.Reused != 18 { // the rules come first, and vary
		t.Errorf("reused %d bytes, and answered %x, want %x", tally.Reused, got, answers)
	}
}

func TestExtensionsVersion1(t *testing.T) {
	const noDetails = "\x00\x00\x00\x00" // mode, seconds, nanoseconds and size
	sent := "\x01\x04" +                 // begin, with two sources
		"\x10" + "\x04\x02a" + noDetails + "\x09\x02f" + noDetails + "\x05" + "\x04\x02b" + noDetails + "\x09\x02f" + noDetails + "\x05\x05" +
		"\x11\x00\x02a\x80\x07\x00\x00\x00\x05" + "\x11\x02\x02b\x80\x07\x00\x00\x00\x05" + // only b wants an answer
		"\x12\x0c" // the losses
	dst, stream := t.TempDir(), &recording{in: *bytes.NewBufferString(sent)}
	expect.OK(t, os.Mkdir(dst+"/a", 0o700))
	var tally Tally
	expect.OK(t, Receive(stream, Destination{Path: dst, Recursive: true}, &tally))
	// After the rules and a's standing, which vary: it lacks f, b is new, and b is new again.
	if got := stream.out.String()[2:]; got != "\x00\x02\x02" || fmt.Sprint(tally.NotKept.Names()) != "[hard links extended attributes]" {
		t.Errorf("answered %x, and noted %v", got, tally.NotKept.Names())
	}
}
