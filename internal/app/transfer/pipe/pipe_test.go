package pipe

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/app/transfer/channel"
	"github.com/verbena-rdma/verbena/internal/expect"
)

type end func(*channel.Channel) error

// play connects two ends, and returns how each fared.
func play(t *testing.T, dialer, listener end) (dialerErr, listenerErr error) {
	cfg := verbena.Config{Provider: verbena.ProviderSoft, Wire: verbena.WireDirect}
	opts := channel.Options{Key: channel.NewKey(), Purpose: Purpose}
	ln, err := channel.Listen(cfg, "127.0.0.1:0", opts)
	expect.OK(t, err)
	defer ln.Close()
	result := make(chan error, 1)
	go func() {
		ch, err := ln.Accept(t.Context())
		if err == nil {
			err = listener(ch)
		}
		result <- err
	}()
	ch, err := channel.Dial(t.Context(), cfg, ln.Addr().String(), opts)
	expect.OK(t, err)
	return dialer(ch), <-result
}

func sending(ctx context.Context, src io.Reader) end {
	return func(ch *channel.Channel) error { return Send(ctx, ch, src, func(int64) {}) }
}

func receiving(ctx context.Context, dst io.WriteCloser) end {
	return func(ch *channel.Channel) error { return Receive(ctx, ch, dst, func(int64) {}) }
}

type sink struct {
	io.Writer
	closeErr error
}

func (s sink) Close() error { return s.closeErr }

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

func TestAnySizeArrivesInEitherDirection(t *testing.T) {
	for i, size := range []int{0, 1, channel.RecordSize - 1, channel.RecordSize, channel.RecordSize + 1, 5<<20 + 3} {
		data := make([]byte, size)
		_, _ = rand.NewChaCha8([32]byte{}).Read(data)
		var got bytes.Buffer
		ends := []end{sending(t.Context(), iotest.DataErrReader(bytes.NewReader(data))), receiving(t.Context(), sink{&got, nil})}
		if i >= 2 {
			ends[0] = sending(t.Context(), bytes.NewReader(data))
		}
		expect.OK(t, errors.Join(play(t, ends[i%2], ends[1-i%2])))
		if !bytes.Equal(got.Bytes(), data) {
			t.Errorf("%d bytes arrived as %d others", size, got.Len())
		}
	}
}

func TestSlowInputIsNotHeldBack(t *testing.T) {
	src, feed := io.Pipe()
	go func() { _, _ = feed.Write([]byte("a line\n")) }()
	endInput := writerFunc(func(p []byte) (int, error) { return len(p), feed.Close() })
	expect.OK(t, errors.Join(play(t, sending(t.Context(), src), receiving(t.Context(), sink{endInput, nil}))))
}

func TestFailureAtOneEndFailsBoth(t *testing.T) {
	ctx, broken := t.Context(), errors.New("the disk is full")
	text := func() io.Reader { return strings.NewReader("text") }
	idle, _ := io.Pipe()
	_, stuck := io.Pipe()
	defer idle.Close()
	defer stuck.Close()
	failing := writerFunc(func([]byte) (int, error) { return 0, broken })
	cancelledByWrite := func(then io.Writer) (context.Context, sink) {
		ctx, cancel := context.WithCancel(ctx)
		return ctx, sink{writerFunc(func(p []byte) (int, error) { cancel(); return then.Write(p) }), nil}
	}
	senderCtx, stopsSender := cancelledByWrite(stuck)
	receiverCtx, stopsReceiver := cancelledByWrite(stuck)
	discard := sink{io.Discard, nil}
	for name, c := range map[string]struct {
		dialer, listener end
		want             string
	}{
		"read":                 {sending(ctx, io.MultiReader(text(), iotest.ErrReader(broken))), receiving(ctx, discard), "disk is full"},
		"write":                {sending(ctx, text()), receiving(ctx, sink{failing, nil}), "disk is full"},
		"write, input idle":    {sending(ctx, io.MultiReader(text(), idle)), receiving(ctx, sink{failing, nil}), "disk is full"},
		"close":                {sending(ctx, text()), receiving(ctx, sink{io.Discard, broken}), "disk is full"},
		"sender interrupted":   {sending(senderCtx, text()), receiving(ctx, stopsSender), "interrupted"},
		"receiver interrupted": {sending(ctx, text()), receiving(receiverCtx, stopsReceiver), "interrupted"},
		"two senders":          {sending(ctx, text()), sending(ctx, text()), "both ends want to send"},
		"two receivers":        {receiving(ctx, discard), receiving(ctx, discard), "both ends want to receive"},
	} {
		t.Run(name, func(t *testing.T) {
			dialerErr, listenerErr := play(t, c.dialer, c.listener)
			for _, err := range []error{dialerErr, listenerErr} {
				if err == nil || !strings.Contains(err.Error(), c.want) {
					t.Errorf("got error %v, want %q", err, c.want)
				}
			}
		})
	}
}

// saying is a peer that sends those bytes as its whole stream.
func saying(stream []byte) end {
	return func(ch *channel.Channel) error {
		defer ch.Close()
		_, err := ch.Write(stream)
		return errors.Join(err, ch.Finish())
	}
}

func TestVersions(t *testing.T) {
	sample, err := os.ReadFile("testdata/v1.bin")
	expect.OK(t, err)
	var got strings.Builder
	expect.OK(t, errors.Join(play(t, saying(sample), receiving(t.Context(), sink{&got, nil}))))
	if got.String() != "data\x00" || Purpose != "pipe" {
		t.Errorf("got %q for the purpose %q", &got, Purpose)
	}
	if _, err := play(t, saying([]byte{2}), receiving(t.Context(), sink{&got, nil})); err == nil || !strings.Contains(err.Error(), "versions 1 and 2") {
		t.Errorf("a newer peer gave %v", err)
	}
}

func TestAskKeyForgivesATypo(t *testing.T) {
	want := channel.NewKey()
	var prompt strings.Builder
	got, err := askKey(t.Context(), strings.NewReader("oops\n "+strings.ToUpper(want.String())+"\r\n"), &prompt)
	if got != want || err != nil || !strings.Contains(prompt.String(), "26 characters") {
		t.Errorf("got key %v and error %v after %q, want %v", got, err, &prompt, want)
	}
	if _, err := askKey(t.Context(), strings.NewReader("oops\n"), io.Discard); !errors.Is(err, errNoKey) {
		t.Errorf("at the end of input: %v", err)
	}
}

func TestPrintableHoweverTheTextIsCut(t *testing.T) {
	const text, want = "日本\t\x1b[2J\xff é\r\n\r\xe6", `日本` + "\t" + `\x1b[2J\xff é` + "\n" + `\r\xe6`
	for _, src := range []io.Reader{strings.NewReader(text), iotest.OneByteReader(strings.NewReader(text))} {
		var got strings.Builder
		w := Printable(&got)
		_, err := io.Copy(w, src)
		expect.OK(t, errors.Join(err, w.Close()))
		if got.String() != want {
			t.Errorf("got %q, want %q", &got, want)
		}
	}
}

type unsyncable struct{ *os.File }

func (unsyncable) Sync() error { return errors.New("the disk has failed") }

func TestAFileIsSyncedBeforeTheStreamIsConfirmed(t *testing.T) {
	file, err := os.Create(t.TempDir() + "/out")
	expect.OK(t, err)
	sendErr, receiveErr := play(t, sending(t.Context(), strings.NewReader("text")), receiving(t.Context(), unsyncable{file}))
	expect.ErrText(t, sendErr, "the disk has failed")
	expect.ErrText(t, receiveErr, "the disk has failed")
}
