package verbena_test

import (
	"errors"
	"io"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/expect"
)

func withSetup(cfg verbena.Config, setup func(*verbena.Conn) error) verbena.Config {
	cfg.Setup = setup
	return cfg
}

func wantRejection(t *testing.T, err error, reason string) {
	t.Helper()
	if rejected, ok := errors.AsType[*verbena.RejectedError](err); !ok || rejected.Reason != reason {
		t.Fatalf("got error %v, want a rejection for %q", err, reason)
	}
}

func TestSetupMayOnlyReceive(t *testing.T) {
	onBothTransports(t, func(t *testing.T, base verbena.Config) {
		tooEarly := withSetup(base, func(c *verbena.Conn) error {
			for _, err := range []error{
				c.Send(t.Context(), nil),
				expect.ErrOf(c.Recv(t.Context(), nil)),
				c.Write(t.Context(), verbena.Slice{}, verbena.Remote{}),
				expect.ErrOf(c.FetchAdd(t.Context(), verbena.Remote{Len: 8}, 1)),
				expect.ErrOf(c.Post([]verbena.Op{{Kind: verbena.OpSend}})),
			} {
				if !errors.Is(err, verbena.ErrInvalid) {
					t.Errorf("got %v, want ErrInvalid", err)
				}
			}
			return nil
		})
		client, server := pair(t, tooEarly, tooEarly)
		exchange(t, client, server)
	})
}

func TestDialerSetupCancels(t *testing.T) {
	onBothTransports(t, func(t *testing.T, base verbena.Config) {
		ln := listen(t, base, anyPort)
		var seen *verbena.Conn
		cfg := withSetup(base, func(c *verbena.Conn) error { seen = c; return io.ErrNoProgress })
		expect.Err(t, expect.ErrOf(cfg.Dial(t.Context(), ln.Addr().String())), io.ErrNoProgress)
		expect.Err(t, ending(t, seen), verbena.ErrClosed)
		wantNoAccept(t, ln)
	})
}

func TestListenerSetupFailureIsLoggedAndKeptFromTheDialer(t *testing.T) {
	onBothTransports(t, func(t *testing.T, base verbena.Config) {
		warnings := make(chan string, 1)
		cfg := withSetup(base, func(*verbena.Conn) error { return io.ErrNoProgress })
		cfg.Warn = func(message string) {
			if strings.Contains(message, io.ErrNoProgress.Error()) {
				warnings <- message
			}
		}
		_, err := base.Dial(t.Context(), listen(t, cfg, anyPort).Addr().String())
		wantRejection(t, err, "the listener cannot set up a connection, and has logged why")
		if len(warnings) != 1 {
			t.Error("the listener did not log why")
		}
	})
}

func TestSetupCloses(t *testing.T) {
	onBothTransports(t, func(t *testing.T, base verbena.Config) {
		closing := withSetup(base, (*verbena.Conn).Close)
		ln := listen(t, closing, anyPort)
		expect.Err(t, expect.ErrOf(closing.Dial(t.Context(), ln.Addr().String())), verbena.ErrClosed)
		expect.Err(t, expect.ErrOf(base.Dial(t.Context(), ln.Addr().String())), verbena.ErrRefused)
		wantNoAccept(t, ln)
	})
}

func TestRejectionIsEscaped(t *testing.T) {
	onBothTransports(t, func(t *testing.T, base verbena.Config) {
		const reason = "\x1b[2Jno\n\xff"
		ln := listen(t, withSetup(base, func(*verbena.Conn) error { return &verbena.RejectedError{Reason: reason} }), anyPort)
		_, err := base.Dial(t.Context(), ln.Addr().String())
		wantRejection(t, err, reason)
		if !strings.HasSuffix(err.Error(), `: \x1b[2Jno\n\xff`) {
			t.Errorf("the error is %q", err)
		}
	})
}

// A flood of requests must not buy unbounded memory, and honest dialers must get their turn.
func TestHooksAreCapped(t *testing.T) {
	onBothTransports(t, func(t *testing.T, base verbena.Config) {
		const limit, dialers = 256, 280
		var running atomic.Int32
		held := make(chan struct{})
		cfg := withSetup(base, func(*verbena.Conn) error {
			running.Add(1)
			<-held
			return &verbena.RejectedError{Reason: "served"}
		})
		ln := listen(t, cfg, anyPort)
		release := sync.OnceFunc(func() { close(held) })
		defer release()
		results := make(chan error, dialers)
		for range dialers {
			go func() { results <- expect.ErrOf(base.Dial(t.Context(), ln.Addr().String())) }()
		}
		expect.Eventually(t, "the hooks run", func() bool { return running.Load() >= limit })
		time.Sleep(4 * moment)
		if n := running.Load(); n != limit {
			t.Errorf("%d hooks run at once, want %d", n, limit)
		}
		release()
		for range dialers {
			wantRejection(t, <-results, "served")
		}
	})
}
