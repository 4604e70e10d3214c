package stream_test

import (
	"testing"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/expect"
	"github.com/verbena-rdma/verbena/stream"
)

func TestStreamWithAKey(t *testing.T) {
	a, b := pair(t, stream.Config{RDMA: verbena.Config{Key: pattern(1, verbena.KeySize)}})
	data := pattern(2, 5<<20)
	go func() {
		_, _ = a.Write(data)
		_ = a.CloseWrite()
	}()
	if expect.OK(t, readAll(t, b, data)); !a.Info().Encrypted || !b.Info().Encrypted {
		t.Error("it is not encrypted")
	}
}
