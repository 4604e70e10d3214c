package verbena

import (
	"encoding/binary"
	"fmt"
)

// remoteSize is the length of a marshalled Remote: address, length and key.
const remoteSize = 8 + 8 + 4

// A Remote names memory at the other end of a connection. Its owner gets it from
// [Conn.Remote] and sends it over, in a message or in private data.
type Remote struct {
	Addr uint64
	Len  uint64
	Key  uint32

	outOfRange bool // from Slice, whose arguments may be a peer's: an error, not a panic
}

// Remote returns what this connection's peer needs to reach r.
func (c *Conn) Remote(r *Region) (Remote, error) {
	if r.domain != c.domain {
		return Remote{}, errForeignRegion
	}
	if r.access&(RemoteRead|RemoteWrite|RemoteAtomic) == 0 {
		return Remote{}, fmt.Errorf("%w: the region is local only; make it with RemoteRead, RemoteWrite or RemoteAtomic",
			ErrInvalid)
	}
	reg, err := r.retryOn(c.device)
	if err != nil {
		return Remote{}, err
	}
	return Remote{Addr: reg.addr, Len: uint64(r.Len()), Key: reg.mr.RKey()}, nil
}

// Slice returns length bytes of r, starting at offset. If they lie outside r,
// using or marshalling the result fails with [ErrInvalid].
func (r Remote) Slice(offset, length int) Remote {
	if offset < 0 || length < 0 || uint64(offset)+uint64(length) > r.Len {
		return Remote{outOfRange: true}
	}
	r.Addr += uint64(offset)
	r.Len = uint64(length)
	return r
}

var errRemoteRange = fmt.Errorf("%w: Remote.Slice was given a range outside the remote memory", ErrInvalid)

// AppendBinary appends 20 bytes to b: Addr, Len and Key, big-endian.
func (r Remote) AppendBinary(b []byte) ([]byte, error) {
	if r.outOfRange {
		return b, errRemoteRange
	}
	b = binary.BigEndian.AppendUint64(b, r.Addr)
	b = binary.BigEndian.AppendUint64(b, r.Len)
	return binary.BigEndian.AppendUint32(b, r.Key), nil
}

// MarshalBinary returns the 20 bytes of [Remote.AppendBinary].
func (r Remote) MarshalBinary() ([]byte, error) { return r.AppendBinary(nil) }

// UnmarshalBinary reads the first 20 bytes of data. It ignores the rest, as
// private data arrives padded.
func (r *Remote) UnmarshalBinary(data []byte) error {
	if len(data) < remoteSize {
		return fmt.Errorf("%w: a Remote is %d bytes, and only %d were given", ErrInvalid, remoteSize, len(data))
	}
	*r = Remote{
		Addr: binary.BigEndian.Uint64(data),
		Len:  binary.BigEndian.Uint64(data[8:]),
		Key:  binary.BigEndian.Uint32(data[16:]),
	}
	return nil
}
