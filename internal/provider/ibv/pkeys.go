//go:build linux && (amd64 || arm64) && !noverbs

package ibv

import (
	"encoding/binary"
	"fmt"

	"github.com/verbena-rdma/verbena/internal/provider"
	"github.com/verbena-rdma/verbena/internal/provider/ibv/abi"
	"github.com/verbena-rdma/verbena/internal/provider/ibv/byhand"
)

// A pkeyTable is the entries of a port's partition table that a connection may use.
type pkeyTable struct {
	keys    []uint16
	indices []uint16
}

// pkeys returns the port's entries for the partition of wanted, or with 0 for any. There is at least one.
func (p *port) pkeys(attr *abi.PortAttr, wanted uint16) (table pkeyTable, err error) {
	for i := uint16(0); i < attr.PKeys && len(table.keys) < byhand.MaxPKeys; i++ {
		var raw [2]byte
		if err := status(func() int32 { return verbs.queryPKey(p.context, p.number, int32(i), &raw) }); err != nil {
			return table, fmt.Errorf("read the partition table of %v: %w", p, err)
		}
		key := binary.BigEndian.Uint16(raw[:])
		if !byhand.SamePartition(key, 0) && (wanted == 0 || byhand.SamePartition(key, wanted)) {
			table.keys, table.indices = append(table.keys, key), append(table.indices, i)
		}
	}
	if len(table.keys) > 0 {
		return table, nil
	}
	partition := "any partition"
	if wanted != 0 {
		partition = fmt.Sprintf("partition %#04x", wanted)
	}
	return table, fmt.Errorf("%w: %v is no member of %s; the subnet manager decides that", provider.ErrUnsupported, p, partition)
}
