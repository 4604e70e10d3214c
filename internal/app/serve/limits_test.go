package serve

import (
	"errors"
	"math"
	"strings"
	"testing"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/app/size"
	"github.com/verbena-rdma/verbena/internal/provider"
)

func wantRefusal(t *testing.T, err error, text string) {
	t.Helper()
	rejected, ok := errors.AsType[*verbena.RejectedError](err)
	if !ok || !strings.Contains(rejected.Reason, text) {
		t.Errorf("got %v, want a refusal with %q", err, text)
	} else if len(rejected.Reason) > provider.MaxRejectData {
		t.Errorf("%q would be cut short", rejected.Reason)
	}
}

func openAccount(t *testing.T, l *ledger, reserve int64) *account {
	t.Helper()
	a, err := l.open()
	if err == nil {
		err = a.reserve(reserve)
	}
	if err != nil {
		t.Fatal(err)
	}
	return a
}

func TestConnectionLimit(t *testing.T) {
	l := &ledger{limits: Limits{Connections: 2, Memory: size.GiB}}
	first := openAccount(t, l, 0)
	openAccount(t, l, 0)
	first.close()
	first.close() // frees one place, not two
	openAccount(t, l, 0)
	_, err := l.open()
	wantRefusal(t, err, "(2); try later, or raise its --max-connections")
}

func TestSizeLimit(t *testing.T) {
	a := openAccount(t, &ledger{limits: Limits{Connections: 1, Size: size.MiB, Memory: size.GiB}}, size.MiB)
	wantRefusal(t, a.reserve(size.MiB+1), "1048577 B is above the server's limit of 1 MiB")
	wantRefusal(t, a.reserve(math.MaxInt64), "--max-size")
	wantRefusal(t, a.reserve(-1), "-1 bytes")
}

func TestMemoryLimit(t *testing.T) {
	l := &ledger{limits: Limits{Connections: 9, Size: math.MaxInt64, Memory: size.MiB + ConnectionOverhead}}
	a := openAccount(t, l, size.MiB)
	wantRefusal(t, a.reserve(1), "0 B left of 1.1 MiB")
	wantRefusal(t, a.reserve(math.MaxInt64), "--max-memory")
	_, err := l.open()
	wantRefusal(t, err, "--max-memory")

	a.close()
	if err := a.reserve(1); err == nil {
		t.Error("a closed account took memory that it would never give back")
	}
	if l.connections != 0 || l.memory != 0 {
		t.Errorf("%d connections and %v remain", l.connections, l.memory)
	}
}

func TestDefaultsAllowRealUse(t *testing.T) {
	l := &ledger{limits: DefaultLimits}
	openAccount(t, l, 2*size.GiB+size.MiB) // 1 GiB messages, both ways
	for range 10000 {
		openAccount(t, l, 256*size.KiB)
	}
}
