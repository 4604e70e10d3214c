//go:build interop

package interop

import (
	"testing"

	"github.com/verbena-rdma/verbena/internal/testlab"
)

var lab testlab.Lab

func TestMain(m *testing.M) {
	defer lab.Close()
	m.Run()
}
