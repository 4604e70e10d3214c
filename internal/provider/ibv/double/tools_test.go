//go:build linux && (amd64 || arm64) && !noverbs

package double_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/app/bench"
	"github.com/verbena-rdma/verbena/internal/app/rping"
	"github.com/verbena-rdma/verbena/internal/app/serve"
	"github.com/verbena-rdma/verbena/internal/expect"
	"github.com/verbena-rdma/verbena/internal/provider/ibv/double"
)

// startServe runs the server of "verbena serve" on the devices until the test ends.
func startServe(t *testing.T, address string) string {
	t.Helper()
	cfg := verbena.Config{Provider: verbena.ProviderVerbs, Warn: func(message string) { t.Errorf("the server warned: %s", message) }}
	s := expect.Value(serve.Listen(cfg, address, serve.Options{Limits: serve.DefaultLimits}))(t)
	ctx, stop := context.WithCancel(context.Background())
	var serving sync.WaitGroup
	serving.Go(func() { _ = s.Serve(ctx) })
	t.Cleanup(func() {
		stop()
		serving.Wait()
	})
	return s.Addr().String()
}

// runBench returns the operations that were measured, and the warnings.
func runBench(t *testing.T, address string, opts bench.Options) (ops []bench.Op, warnings string, err error) {
	opts.Iters, opts.Verify = 200, true
	cfg := verbena.Config{Provider: verbena.ProviderVerbs, Warn: func(message string) { warnings += message + "\n" }}
	outcome, err := bench.Client{Config: cfg, Address: address, Options: opts}.Run(expect.Within(t, 5*patience))
	for _, result := range outcome.Results {
		if !slices.Contains(ops, result.Op) {
			ops = append(ops, result.Op)
		}
	}
	return ops, warnings, errors.Join(err, outcome.TCPErr)
}

func TestPingAndBenchOnEveryCard(t *testing.T) {
	for name, profile := range double.Drivers {
		t.Run(name, func(t *testing.T) {
			double.Loopback(t, profile)
			address := startServe(t, "127.0.0.1:0")
			conn := expect.Value(verbena.Config{Provider: verbena.ProviderVerbs}.Dial(t.Context(), address))(t)
			defer conn.Close()
			expect.Value(rping.Ping(t.Context(), conn, rping.Options{Count: 3, Size: 1000, Timeout: patience}))(t)

			want := []bench.Op{bench.Write, bench.Read, bench.Send}
			if conn.Info().Atomics {
				want = append(want, bench.Atomic)
			}
			for _, opts := range []bench.Options{{Size: 4096, TCP: true}, {Size: 4096, Conns: 4}} {
				if ops, _, err := runBench(t, address, opts); err != nil || !slices.Equal(ops, want) {
					t.Errorf("%+v measured %v, %v", opts, ops, err)
				}
			}
		})
	}
}

func TestBenchLeavesOutAtomicsThatAnEndLacks(t *testing.T) {
	for name, cards := range map[string][2]double.Profile{
		"client": {double.E810, double.ConnectX5},
		"server": {double.ConnectX5, double.E810},
	} {
		t.Run(name, func(t *testing.T) {
			w := double.New(t, double.E810)
			w.Host(ethernet("server", cards[1], "127.0.0.2"))
			address := startServe(t, "127.0.0.2:0")
			w.Host(ethernet("client", cards[0], "127.0.0.1"))
			ops, warnings, err := runBench(t, address, bench.Options{Size: 4096})
			if err != nil || len(ops) != 3 || strings.Count(warnings, name+" has no atomics") != 1 {
				t.Errorf("measured %v, with the warnings %q: %v", ops, warnings, err)
			}
			if _, _, err = runBench(t, address, bench.Options{Ops: []bench.Op{bench.Atomic}}); err == nil {
				t.Error("atomics were asked for by name, and their absence is no error")
			}
		})
	}
}
