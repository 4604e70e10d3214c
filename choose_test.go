package verbena_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/verbena-rdma/verbena"
)

func TestDeviceConflictsWithSoft(t *testing.T) {
	for _, cfg := range []verbena.Config{
		{Device: "mlx5_0", Provider: verbena.ProviderSoft},
		{Device: "mlx5_0", Wire: verbena.WireDirect},
		{Provider: verbena.ProviderVerbs, Wire: verbena.WireDirect},
	} {
		if _, err := cfg.Listen("127.0.0.1:0"); !errors.Is(err, verbena.ErrInvalid) {
			t.Errorf("%+v: got %v", cfg, err)
		}
	}
}

func TestVerbsNeverFallsBack(t *testing.T) {
	if devices, _ := verbena.Devices(); len(devices) > 1 {
		t.Skip("this machine has an RDMA device")
	}
	for _, cfg := range []verbena.Config{{Provider: verbena.ProviderVerbs}, {Device: "mlx5_0"}} {
		_, err := cfg.Dial(t.Context(), "127.0.0.1")
		if !errors.Is(err, errors.ErrUnsupported) || !strings.Contains(err.Error(), "--provider soft") {
			t.Errorf("%+v: got %v", cfg, err)
		}
	}
}
