package host

import (
	"net/netip"
	"strconv"
)

// A GID is an entry of a port's address table.
type GID struct {
	Index       int
	Addr        netip.Addr // always 16 bytes, so IPv4 is mapped
	RoCEVersion int        // 1 or 2, on a RoCE port
	Interface   string     // on Ethernet
}

var roceVersions = map[string]int{"IB/RoCE v1": 1, "RoCE v2": 2}

// readGIDs reads every slot, because removing an address leaves a hole. An
// empty slot costs one file.
func readGIDs(port folder, protocol Protocol) []GID {
	var gids []GID
	for _, index := range port.sub("gids").numbers() {
		slot := strconv.Itoa(index)
		gid := GID{Index: index, Addr: parseGID(port.text("gids/" + slot))}
		if !gid.Addr.IsValid() || gid.Addr.IsUnspecified() {
			continue
		}
		if protocol == ProtocolInfiniBand && gid.guid() == [8]byte{} {
			continue // an empty slot, behind the subnet's prefix
		}
		if protocol == ProtocolRoCE {
			gid.RoCEVersion = roceVersions[port.text("gid_attrs/types/"+slot)]
		}
		gid.Interface = parseInterfaceName(port.text("gid_attrs/ndevs/" + slot))
		gids = append(gids, gid)
	}
	return gids
}

func (g GID) guid() [8]byte {
	raw := g.Addr.As16()
	return [8]byte(raw[8:])
}
