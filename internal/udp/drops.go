package udp

// A dropCount widens the kernel's 32-bit count, and outlives its socket.
type dropCount uint64

func (d *dropCount) update(fd descriptor) {
	if n, ok := kernelDrops(fd); ok {
		*d += dropCount(n - uint32(*d))
	}
}
