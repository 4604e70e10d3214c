package verbena

import (
	"fmt"
	"math"
)

// A dmabuf is where a region without Go bytes starts.
type dmabuf struct{ fd, offset int }

// RegisterDMABUF makes a region of length bytes of a DMA-BUF, such as GPU memory,
// starting at offset. The region has no Bytes, and fd must stay open until it is
// closed. The soft provider, and devices that cannot, return [errors.ErrUnsupported].
func (c *Conn) RegisterDMABUF(fd, offset, length int, access Access) (*Region, error) {
	if fd < 0 || fd > math.MaxInt32 || offset < 0 || length < 0 {
		return nil, fmt.Errorf("%w: descriptor %d, offset %d and length %d name no part of a DMA-BUF",
			ErrInvalid, fd, offset, length)
	}
	r, err := c.domain.add(&Region{domain: c.domain, dmabuf: &dmabuf{fd, offset}, size: length, access: access})
	if err != nil {
		return nil, err
	}
	return c.registerNow(r)
}
