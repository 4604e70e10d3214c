package byhand

import "github.com/verbena-rdma/verbena/internal/host"

// SamePartition reports whether two keys name one partition.
func SamePartition(a, b uint16) bool { return (a^b)&^host.FullMember == 0 }

// PairKeys returns the indices of the first of their keys that can talk to one of ours, and of that one.
// Two limited members of a partition cannot.
func PairKeys(ours, theirs []uint16) (i, j int, ok bool) {
	for j, b := range theirs {
		for i, a := range ours {
			if SamePartition(a, b) && (a|b)&host.FullMember != 0 {
				return i, j, true
			}
		}
	}
	return 0, 0, false
}
