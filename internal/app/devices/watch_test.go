package devices

import (
	"context"
	"errors"
	"io"
	"reflect"
	"testing"
	"testing/synctest"
	"time"

	"github.com/verbena-rdma/verbena/internal/host/hosttest"
)

// watchChanges makes one change every two seconds, and returns the activity after each.
func watchChanges(t *testing.T, tree *hosttest.Tree, changes ...func()) (frames [][]Activity) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		err := Watch(ctx, tree.Machine(), 2*time.Second, func(_ time.Time, ports []Activity) error {
			if len(frames) < len(changes) {
				changes[len(frames)]()
			} else {
				cancel()
			}
			frames = append(frames, ports)
			return nil
		})
		if err != nil {
			t.Fatal(err)
		}
	})
	return frames[1:]
}

func setCounter(tree *hosttest.Tree, name, value string) func() {
	return func() { tree.Write(hosttest.InfiniBandPort+"/counters", hosttest.Files{name: value}) }
}

func TestRates(t *testing.T) {
	steps := []struct {
		why, words string
		want       Rate
	}{
		{"growth", "1500", Rate{PerSecond: 1000, Known: true}},
		{"idle", "1500", Rate{Known: true}},
		{"reset", "10", Rate{}},
		{"growth after a reset", "20", Rate{PerSecond: 20, Known: true}},
		{"unreadable", "N/A (no PMA)", Rate{}},
		{"readable again", "30", Rate{}},
		{"saturating", "4294967295", Rate{Saturated: true}},
		{"saturated", "4294967295", Rate{Saturated: true}},
	}
	tree := hosttest.New(hosttest.InfiniBand)
	var changes []func()
	for _, step := range steps {
		changes = append(changes, setCounter(tree, "port_xmit_data", step.words))
	}
	for i, ports := range watchChanges(t, tree, changes...) {
		if got := ports[0].Bytes.Sent; got != steps[i].want {
			t.Errorf("%s: got %+v, want %+v", steps[i].why, got, steps[i].want)
		}
	}
}

func TestErrors(t *testing.T) {
	tree := hosttest.New(hosttest.InfiniBand)
	port := watchChanges(t, tree, setCounter(tree, "symbol_error", "6"))[0][0]
	want := []ErrorCount{{Name: "link_downed", Total: 1}, {Name: "symbol_error", Total: 6}}
	if !reflect.DeepEqual(port.Errors, want) || port.ErrorRate != (Rate{PerSecond: 3, Known: true}) {
		t.Errorf("got %+v at %+v, want %+v at 3 a second", port.Errors, port.ErrorRate, want)
	}
}

func TestDevicesComeAndGo(t *testing.T) {
	tree, wait := hosttest.New(), func() {}
	frames := watchChanges(t, tree, func() { hosttest.Rxe(tree) }, wait, func() { tree.Remove("sys") }, wait)
	if came := frames[0][0]; came.Packets.Sent.Known || came.ErrorRate.Known {
		t.Errorf("a new port's totals passed for growth: %+v", came)
	}
	if stayed := frames[1][0]; !stayed.Packets.Sent.Known {
		t.Errorf("no rate from two readings: %+v", stayed)
	}
	if want := [][]Activity{{{Device: "rxe0", Port: 1, Gone: true}}, nil}; !reflect.DeepEqual(frames[2:], want) {
		t.Errorf("after removal got %+v, want %+v", frames[2:], want)
	}
}

func TestWatchEndsWhenOutputFails(t *testing.T) {
	err := Watch(t.Context(), hosttest.New().Machine(), time.Hour, func(time.Time, []Activity) error { return io.ErrClosedPipe })
	if !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("got %v", err)
	}
}
