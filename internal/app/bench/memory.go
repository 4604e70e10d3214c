package bench

import (
	"fmt"

	"github.com/verbena-rdma/verbena/internal/memlimit"
)

// newBuffer makes memory that is no region. It fails where make would end the process.
func newBuffer(size int) ([]byte, error) {
	buffer, err := memlimit.Make(size)
	if err != nil {
		return nil, fmt.Errorf("allocate %d bytes: %w", size, err)
	}
	return buffer, nil
}
