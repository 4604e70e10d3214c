package tree

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/app/transfer/channel"
	"github.com/verbena-rdma/verbena/internal/expect"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func noise(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(size)}).Read(data)
	return data
}

func write(t testing.TB, path string, data []byte) {
	t.Helper()
	expect.OK(t, os.MkdirAll(filepath.Dir(path), 0o755))
	expect.OK(t, os.WriteFile(path, data, 0o644))
}

// describe lists all that a copy must keep of what is under dir.
func describe(t testing.TB, dir string) map[string]string {
	t.Helper()
	found := map[string]string{}
	expect.OK(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err != nil || path == dir {
			return err
		}
		var content []byte
		target, _ := os.Readlink(path)
		if info.Mode().IsRegular() {
			content, err = os.ReadFile(path)
		}
		found[filepath.ToSlash(path[len(dir)+1:])] = fmt.Sprint(info.Mode(), info.ModTime(), len(content), crc32.ChecksumIEEE(content), target)
		return err
	}))
	return found
}

func wantSame(t testing.TB, got, want map[string]string) {
	t.Helper()
	if !maps.Equal(got, want) {
		t.Fatalf("got  %q\nwant %q", got, want)
	}
}

// A run is one copy over a real channel.
type run struct {
	from, to     string
	more         []string // further sources
	firstRelease bool
	// midway, if set, is called once, when the sender has sent that many bytes.
	after  int64
	midway func(*channel.Channel)

	sender, receiver Tally
	sending          *channel.Channel
	total, counted   int64
	waits            int // the sender's
}

func (r *run) SetTotal(n int64) { r.total = n }
func (r *run) Skip(n int64)     { r.counted += n }

func (r *run) Add(n int64) {
	if r.counted += n; r.midway != nil && r.counted >= r.after {
		r.midway(r.sending)
		r.midway = nil
	}
}

// copy returns the receiver's error, or else the sources that it heard were left out.
func (r *run) copy(t *testing.T) error {
	t.Helper()
	cfg := verbena.Config{Provider: verbena.ProviderSoft, Wire: verbena.WireDirect, PeerTimeout: 30 * time.Second}
	ln, err := channel.Listen(cfg, "127.0.0.1:0", channel.Options{})
	expect.OK(t, err)
	defer ln.Close()
	paths := append([]string{r.from}, r.more...)
	var sending sync.WaitGroup
	var sendErr error
	sending.Go(func() {
		if r.sending, sendErr = channel.Dial(t.Context(), cfg, ln.Addr().String(), channel.Options{}); sendErr == nil {
			defer r.sending.Close()
			r.sender.Progress = r
			sendErr = Send(&waitCounter{Stream: r.sending, waits: &r.waits}, Sources{Paths: Expand(paths), Recursive: true, Measure: true, Extended: !r.firstRelease}, &r.sender)
		}
	})
	ch, err := ln.Accept(t.Context())
	expect.OK(t, err)
	defer ch.Close()
	dest := Destination{Path: r.to, Recursive: true}
	for _, path := range paths {
		dest.Requested = append(dest.Requested, filepath.ToSlash(path))
	}
	if err = Receive(ch, dest, &r.receiver); err != nil {
		ch.Abort(err)
	}
	sending.Wait()
	if (err == nil) != (sendErr == nil) {
		t.Fatalf("the ends disagree: the sender has %v, and the receiver %v", sendErr, err)
	}
	return errors.Join(err, r.receiver.Err())
}

func mustCopy(t *testing.T, from, to string) Tally {
	t.Helper()
	r := run{from: from, to: to}
	expect.OK(t, r.copy(t))
	if s := r.sender; s.Files != r.receiver.Files || s.Moved != r.receiver.Moved || s.Reused != r.receiver.Reused {
		t.Fatalf("the sender counted %+v, and the receiver %+v", s, r.receiver)
	}
	return r.receiver
}

// A recording is a stream that gives what is in it, and keeps what it is given.
type recording struct {
	Stream
	in, out bytes.Buffer
}

func (r *recording) Write(p []byte) (int, error) { return r.out.Write(p) }
func (*recording) Flush() error                  { return nil }
func (*recording) Err() error                    { return nil }
func (*recording) Confirm() error                { return nil }
func (*recording) Done() <-chan struct{}         { return nil }

func (r *recording) Next(limit int) ([]byte, error) {
	if r.in.Len() == 0 {
		return nil, io.EOF
	}
	return r.in.Next(limit), nil
}
