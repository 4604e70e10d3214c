package bench

import (
	"context"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/verbena-rdma/verbena"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var loopback = verbena.Config{Provider: verbena.ProviderSoft, Wire: verbena.WireDirect}

type acceptFunc func(*verbena.Conn) (run func(context.Context) error, err error)

func unmetered(int64) error { return nil }

func honestly(conn *verbena.Conn) (func(context.Context) error, error) {
	return Server{AllowGPU: true}.Accept(conn, unmetered)
}

// acceptAnd is an honest server, but for what change does to each flow.
func acceptAnd(change func(*flow)) acceptFunc {
	return func(conn *verbena.Conn) (func(context.Context) error, error) {
		f, err := Server{}.acceptFlow(conn, unmetered)
		if err != nil {
			return nil, err
		}
		change(f)
		return f.serve, nil
	}
}

// listen serves until the test ends. ended gets what the first connection's run returned.
func listen(t *testing.T, accept acceptFunc) (address string, ended <-chan error) {
	t.Helper()
	var runs sync.Map
	cfg := loopback
	cfg.SendDepth, cfg.RecvDepth = ServerSendDepth, ServerRecvDepth
	cfg.Setup = func(conn *verbena.Conn) error {
		run, err := accept(conn)
		runs.Store(conn, run)
		return err
	}
	ln, err := cfg.Listen("127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	results := make(chan error, 1)
	var workers sync.WaitGroup
	workers.Go(func() {
		for {
			conn, err := ln.Accept(t.Context())
			if err != nil {
				return
			}
			run, _ := runs.Load(conn)
			workers.Go(func() {
				defer conn.Close()
				select {
				case results <- run.(func(context.Context) error)(t.Context()):
				default:
				}
			})
		}
	})
	t.Cleanup(func() {
		workers.Wait()
		_ = ln.Close()
	})
	return ln.Addr().String(), results
}

func newClient(t *testing.T, accept acceptFunc, opts Options) Client {
	t.Helper()
	address, _ := listen(t, accept)
	return Client{Config: loopback, Address: address, Options: opts}
}

type postFunc func([]verbena.Op) (int, error)

func (f postFunc) Post(ops []verbena.Op) (int, error) { return f(ops) }

// eachMessage shows visit every message, with its number, just before it is posted.
func eachMessage(next poster, visit func(number int, op *verbena.Op)) poster {
	number := 0
	return postFunc(func(ops []verbena.Op) (int, error) {
		for i := range ops {
			if op := &ops[i]; op.Kind != verbena.OpRecv && op.ID%(1<<tagBits) == tagMessage {
				visit(number, op)
				number++
			}
		}
		return next.Post(ops)
	})
}

// everyKind is each way to run one operation.
func everyKind() map[string]Options {
	kinds := make(map[string]Options)
	for _, op := range (Options{}).ops() {
		ops := []Op{op}
		kinds[op.String()+"/bw"] = Options{Ops: ops, Mode: Bandwidth}
		kinds[op.String()+"/lat"] = Options{Ops: ops, Mode: Latency}
		kinds[op.String()+"/bidirectional"] = Options{Ops: ops, Bidirectional: true}
	}
	return kinds
}

func await(t *testing.T, ended <-chan error) error {
	t.Helper()
	select {
	case err := <-ended:
		return err
	case <-time.After(time.Minute):
		t.Fatal("the server is still running")
		return nil
	}
}
