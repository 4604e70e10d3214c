package tcpshare

import (
	"context"
	"net"
	"sync"
	"testing"
	"time"
)

func TestServeCapsHalfOpenExchanges(t *testing.T) {
	const limit = 2
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	ctx, stop := context.WithCancel(t.Context())
	started := make(chan struct{}, limit+1)
	var serving sync.WaitGroup
	serving.Go(func() {
		Serve(ctx, ln, limit, func(conn net.Conn) {
			started <- struct{}{}
			_, _ = conn.Read(make([]byte, 1))
			_ = conn.Close()
		})
	})
	defer func() {
		stop()
		_ = ln.Close()
		serving.Wait()
	}()

	var silent [limit + 1]net.Conn
	for i := range silent {
		if silent[i], err = net.Dial("tcp", ln.Addr().String()); err != nil {
			t.Fatal(err)
		}
		defer silent[i].Close()
	}
	for range limit {
		<-started
	}
	select {
	case <-started:
		t.Fatal("one more than the limit was greeted")
	case <-time.After(50 * time.Millisecond):
	}
	_ = silent[0].Close()
	<-started
}
