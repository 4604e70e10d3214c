package bulk

import (
	"encoding/binary"
	"math"
)

// RemoteSize is the length of a marshalled [Remote].
const RemoteSize = 32

// A Remote names all or part of a peer's region. Its owner gets it from [Region.Remote], and
// sends it over in a notice or in any other way.
type Remote struct {
	engine, region uint64
	offset, length int
	outOfRange     bool // from Slice, whose arguments may be a peer's: an error, not a panic
}

var errRemoteRange = invalid("Remote.Slice was given a range outside the remote memory")

// Len returns its size in bytes.
func (r Remote) Len() int { return r.length }

// Slice returns length bytes of r, starting at offset. If they lie outside r, using or marshalling
// the result fails with [verbena.ErrInvalid].
func (r Remote) Slice(offset, length int) Remote {
	if r.outOfRange || !within(offset, length, r.length) {
		return Remote{outOfRange: true}
	}
	r.offset, r.length = r.offset+offset, length
	return r
}

func within(offset, length, size int) bool {
	return offset >= 0 && length >= 0 && offset <= size-length
}

// AppendBinary appends [RemoteSize] bytes to b.
func (r Remote) AppendBinary(b []byte) ([]byte, error) {
	if r.outOfRange {
		return b, errRemoteRange
	}
	return binary.Append(b, binary.BigEndian, []uint64{r.engine, r.region, uint64(r.offset), uint64(r.length)})
}

// MarshalBinary returns the bytes of [Remote.AppendBinary].
func (r Remote) MarshalBinary() ([]byte, error) { return r.AppendBinary(nil) }

// UnmarshalBinary reads the first [RemoteSize] bytes of data, and ignores the rest.
func (r *Remote) UnmarshalBinary(data []byte) error {
	fields := make([]uint64, 4)
	if _, err := binary.Decode(data, binary.BigEndian, fields); err != nil {
		return invalid("a Remote is %d bytes, and only %d were given", RemoteSize, len(data))
	}
	offset, length := fields[2], fields[3]
	if length > math.MaxInt || offset > math.MaxInt-length {
		return invalid("these %d bytes are not a Remote", RemoteSize)
	}
	*r = Remote{engine: fields[0], region: fields[1], offset: int(offset), length: int(length)}
	return nil
}
