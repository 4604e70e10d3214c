package verbena_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/verbena-rdma/verbena"
)

func TestDMABUFOnSoft(t *testing.T) {
	cfg := verbena.Config{Wire: verbena.WireDirect}
	ln, err := cfg.Listen("127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer ln.Close()
	conn, err := cfg.Dial(t.Context(), ln.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()

	_, err = conn.RegisterDMABUF(0, 0, 4096, verbena.RemoteWrite)
	if !errors.Is(err, errors.ErrUnsupported) || !strings.Contains(err.Error(), "soft provider") {
		t.Errorf("got %v", err)
	}
	for _, bad := range [][3]int{{-1, 0, 1}, {0, -1, 1}, {0, 0, -1}, {0, 0, 0}} {
		if _, err := conn.RegisterDMABUF(bad[0], bad[1], bad[2], verbena.LocalOnly); !errors.Is(err, verbena.ErrInvalid) {
			t.Errorf("%v: got %v", bad, err)
		}
	}
}
