package channel

import (
	"bytes"
	"encoding/hex"
	"io"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/expect"
)

const streamTimeout = 30 * time.Second

func streamPair(t testing.TB, opts Options) (dialer, listener *Channel) {
	a, b := net.Pipe()
	accepted := make(chan error, 1)
	go func() {
		var err error
		listener, err = AcceptStream(t.Context(), b, b, streamTimeout, opts)
		accepted <- err
	}()
	dialer, err := DialStream(t.Context(), a, a, streamTimeout, opts)
	expect.OK(t, err)
	expect.OK(t, <-accepted)
	t.Cleanup(func() {
		dialer.Close()
		listener.Close()
		a.Close()
	})
	return dialer, listener
}

func TestAnIdleStreamStaysUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b := streamPair(t, Options{})
		time.Sleep(10 * streamTimeout)
		transfer(t, a, b, []byte("still here"))
	})
}

func TestASilentStreamTimesOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, w := io.Pipe()
		defer w.Close()
		start := time.Now()
		_, err := newStreamCarrier(r, io.Discard, streamTimeout).receive(t.Context())
		if expect.Err(t, err, verbena.ErrTimeout); time.Since(start) != streamTimeout {
			t.Errorf("it took %v", time.Since(start))
		}
	})
}

func TestFramesVersion1(t *testing.T) {
	const keepalive, record, message, end = "000000000000", "000100000002" + "aabb" + "01", "000200000000" + "0203", "ffff00000000"
	sample := infallible(hex.DecodeString(keepalive + record + record + message + end + message))
	k := newStreamCarrier(bytes.NewReader(sample), io.Discard, streamTimeout)
	defer k.close()
	var got []byte
	for range 3 {
		got = append(got, infallible(k.receive(t.Context()))...)
	}
	_, err := k.receive(t.Context())
	if expect.Err(t, err, io.EOF); hex.EncodeToString(got) != "01010203" || k.in[1] != 0xbb || k.in[slotSize] != 0xaa {
		t.Errorf("got the messages %x, and the slots %x and %x", got, k.in[:2], k.in[slotSize:][:2])
	}
}

func TestOversizeFramesAreRefused(t *testing.T) {
	for _, header := range []string{"040100000000", "000100040011"} {
		k := newStreamCarrier(bytes.NewReader(infallible(hex.DecodeString(header))), io.Discard, streamTimeout)
		_, err := k.receive(t.Context())
		expect.Err(t, err, ErrForged)
	}
}

func TestLimit(t *testing.T) {
	for _, rate := range []int64{1000, 1e6, 1e7} {
		synctest.Test(t, func(t *testing.T) {
			a, b := streamPair(t, Options{})
			a.Limit(rate)
			time.Sleep(time.Minute) // which earns no burst
			start := time.Now()
			transfer(t, a, b, make([]byte, rate*2))
			if took := time.Since(start); took < 2*time.Second-2*limitInterval || took > 2*time.Second {
				t.Errorf("2 s at %d B/s took %v", rate, took)
			}
		})
	}
}
