package channel

import (
	"encoding/binary"
	"net/netip"
	"slices"

	"github.com/verbena-rdma/verbena"
)

// A Link is one of several that a channel is spread over.
type Link struct {
	// Info has only addresses if the link has never worked.
	Info verbena.Info
	// Bytes counts the records of this end's stream, and those of the peer's once that has ended.
	Bytes int64
	// Drops counts the times that it failed, and Err is why it last did, or could not be made.
	Drops int
	Err   error
}

// Worked reports whether the link has ever been up.
func (l Link) Worked() bool { return l.Info.Provider != "" }

// A share is what one end wrote on a link. The end marker lists them, as the
// target of a write does not see which way it came.
type share struct {
	From, To [16]byte
	Bytes    int64
}

// Links returns nil unless the channel is from [DialLinks] or [ListenLinks].
func (c *Channel) Links() (links []Link) {
	k, ok := c.carrier.(*linksCarrier)
	if !ok {
		return nil
	}
	for _, l := range k.peer.Links() {
		l.Info.Encrypted = c.Encrypted()
		links = append(links, Link{l.Info, l.BytesWritten, l.Drops, l.Err})
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, s := range k.told {
		// Behind NAT the ends disagree on an address, so the link with the most in common is meant.
		for common := 2; common > 0; common-- {
			if i := slices.IndexFunc(links, func(l Link) bool { return s.common(l.Info) == common }); i >= 0 {
				links[i].Bytes += s.Bytes
				break
			}
		}
	}
	return links
}

func (s share) common(info verbena.Info) (n int) {
	for ours, theirs := range map[netip.AddrPort][16]byte{info.LocalAddr: s.To, info.RemoteAddr: s.From} {
		if ours.Addr().As16() == theirs {
			n++
		}
	}
	return n
}

// listShares returns the end marker's body. On several links it waits for the records to arrive.
func (c *Channel) listShares() (body []byte) {
	if k, ok := c.carrier.(*linksCarrier); ok {
		k.drain()
		for _, l := range k.peer.Links() {
			s := share{l.Info.LocalAddr.Addr().As16(), l.Info.RemoteAddr.Addr().As16(), l.BytesWritten}
			body = infallible(binary.Append(body, binary.BigEndian, s))
		}
	}
	return body
}

func (c *Channel) takeShares(body []byte) {
	if k, ok := c.carrier.(*linksCarrier); ok {
		k.mu.Lock()
		defer k.mu.Unlock()
		k.told = make([]share, len(body)/binary.Size(share{}))
		infallible(binary.Decode(body, binary.BigEndian, k.told))
	}
}
