package bench

import (
	"context"
	"errors"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/verbena-rdma/verbena"
)

func dialWith(t *testing.T, address string, privateData []byte) (*verbena.Conn, error) {
	t.Helper()
	cfg := loopback
	cfg.Setup = func(conn *verbena.Conn) error { return conn.SetPrivateData(privateData) }
	return cfg.Dial(t.Context(), address)
}

func marshal(t testing.TB, r request) []byte {
	t.Helper()
	b, err := r.marshal()
	if err != nil {
		t.Fatal(err)
	}
	return b
}

func TestServerSaysWhyItRefuses(t *testing.T) {
	address, _ := listen(t, honestly)
	newer := marshal(t, Options{}.plan()[0])
	newer[len(magic)]++
	for words, data := range map[string][]byte{
		"version 2 of the bench protocol and the server version 1; run one release of verbena at both ends": newer,

		"does not know operation 9": marshal(t, request{op: 9}),
		"the size is 0":             marshal(t, request{op: Send, mode: Latency}),
		"memory is too small":       marshal(t, Options{Bidirectional: true}.plan()[0]),
	} {
		_, err := dialWith(t, address, data)
		if rejected, ok := errors.AsType[*verbena.RejectedError](err); !ok || !strings.Contains(rejected.Reason, words) {
			t.Errorf("Dial = %v, want a rejection with %q", err, words)
		}
	}
}

func TestServerAllocatesOnlyWhatItReserved(t *testing.T) {
	tooMuch := &verbena.RejectedError{Reason: "too much"}
	for name, opts := range everyKind() {
		for _, answer := range []error{nil, tooMuch} {
			opts.Verify = true
			metered := func(conn *verbena.Conn) (func(context.Context) error, error) {
				var before, after runtime.MemStats
				var reserved int64
				runtime.ReadMemStats(&before)
				run, err := Server{}.Accept(conn, func(bytes int64) error {
					if answer == nil {
						reserved = bytes
					}
					return answer
				})
				runtime.ReadMemStats(&after)
				const background = 4 << 20 // the rest of this process; buffers for bandwidth are far more
				if used := int64(after.TotalAlloc - before.TotalAlloc); used > reserved+background {
					t.Errorf("%s: allocated %d bytes, and reserved %d", name, used, reserved)
				}
				if err != answer { //nolint:errorlint // it must come back as it is
					t.Errorf("%s: Accept = %v, want %v", name, err, answer)
				}
				return run, err
			}
			address, _ := listen(t, metered)
			if g, err := dialGroup(t.Context(), loopback, address, opts.plan()[0], 1, nil); err == nil {
				g.close(true)
			}
		}
	}
}

func TestServerStopsWhenTheClientLeaves(t *testing.T) {
	for name, opts := range everyKind() {
		t.Run(name, func(t *testing.T) {
			address, ended := listen(t, honestly)
			g, err := dialGroup(t.Context(), loopback, address, opts.plan()[0], 1, nil)
			if err != nil {
				t.Fatal(err)
			}
			r := newRound(g, 0, new(watchdog))
			err = errors.Join(r.begin(), r.step(t.Context()))
			g.close(true)
			if err := errors.Join(err, await(t, ended)); err != nil {
				t.Error(err)
			}
		})
	}
}

func TestServerDropsAClientThatTalksNonsense(t *testing.T) {
	r := Options{}.plan()[0]
	for _, length := range []int{0, 3, noteCredit.size(r.size), noteAnnounce.size(r.size), noteBegin.size(r.size), noteReport.size(r.size)} {
		address, ended := listen(t, honestly)
		conn, err := dialWith(t, address, marshal(t, r))
		if err != nil {
			t.Fatal(err)
		}
		if err := conn.Send(t.Context(), make([]byte, length)); err != nil {
			t.Error(err)
		}
		if err := await(t, ended); !errors.Is(err, errProtocol) {
			t.Errorf("after a message of %d bytes, run = %v", length, err)
		}
		_ = conn.Close()
	}
}

// sleepCounter is a queue where nothing completes.
type sleepCounter struct{ sleeps int }

func (*sleepCounter) Poll([]verbena.Completion) (int, error) { return 0, nil }

func (q *sleepCounter) Wait(ctx context.Context, _ []verbena.Completion) (int, error) {
	q.sleeps++
	<-ctx.Done()
	return 0, ctx.Err()
}

func TestALongWaitForAWriteSleeps(t *testing.T) {
	for waited, want := range map[time.Duration]int{time.Millisecond: 0, 2 * napAfter: 1} {
		var q sleepCounter
		if _, err := giveWay(t.Context(), waited, &q, nil); err != nil || q.sleeps != want {
			t.Errorf("after %v: slept %d times, want %d; error %v", waited, q.sleeps, want, err)
		}
	}
}
