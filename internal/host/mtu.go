package host

// The room that the kernel leaves for headers.
const (
	roceHeaders = 96 // iboe_get_mtu, in include/rdma/ib_addr.h
	rxeHeaders  = 80 // RXE_MAX_HDR_LENGTH
)

// activeMTU derives an Ethernet port's MTU as the kernel does, since sysfs has none.
func activeMTU(interfaceMTU int, protocol Protocol, driver string) int {
	room := interfaceMTU
	switch {
	case driver == rxeDriver:
		room -= rxeHeaders
	case protocol == ProtocolRoCE:
		room -= roceHeaders
	case protocol != ProtocolIWARP:
		return 0
	}
	for mtu := 4096; mtu >= 256; mtu /= 2 {
		if mtu <= room {
			return mtu
		}
	}
	return 0
}
