// Package bulk moves large data over every NIC and several cores, and goes on when a link fails.
//
// An [Engine] holds a program's registered memory and its peers. [Engine.Dial] reaches a peer by one
// address, and the two ends then find the other pairs of NICs that work. The owner of a [Region]
// gives out its [Remote], and a [Peer] reads or writes any number of pieces of such regions in one
// [Transfer]. A notice can follow the data, to tell the owner.
//
// # Order
//
// The pieces of a transfer, and transfers that run at the same time, land in any order. A notice
// arrives once, after all the data of its transfer. Notices arrive in the order in which their
// transfers were started.
//
// # Memory
//
// Local memory belongs to a transfer until that is done, whether it succeeded or not. After a write
// has failed, any part of it may have landed, and more of it may still land. None lands after the
// data or the notice of a transfer that the same engine starts once that write is done, on any Peer.
//
// All the peers of an engine share its regions: each can use any Remote that it knows.
//
// # Failures
//
// A link that stops is dropped within a second, and what was in flight is sent again on the
// others. It is used again when it heals. When nothing has been heard on any link for
// PeerTimeout, the peer ends with [verbena.ErrTimeout]. Other errors are those of package verbena
// too, and [ErrRestarted].
//
// Every type is safe for concurrent use.
package bulk
