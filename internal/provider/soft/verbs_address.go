package soft

import "net/netip"

// An Address is the way to a peer's port. IPv4 addresses are not mapped, and a
// link-local Local has its zone.
type Address struct {
	Local, Remote netip.Addr
	TrafficClass  uint8
}

// checked returns a with Remote in the form that arrivals have.
func (a Address) checked() (Address, error) {
	switch {
	case !a.Local.IsValid() || !a.Remote.IsValid():
		return a, invalid("RoCE needs a source and a destination GID")
	case a.Local.Is4() != a.Remote.Is4():
		return a, invalid("the GIDs %v and %v are of different IP versions; choose another GID index", a.Local, a.Remote)
	}
	if a.Remote.IsLinkLocalUnicast() && a.Remote.Zone() == "" {
		a.Remote = a.Remote.WithZone(a.Local.Zone())
	}
	return a, nil
}
