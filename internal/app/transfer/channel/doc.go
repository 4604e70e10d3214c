// Package channel carries a protected byte stream each way between two ends that
// share a key.
//
// The sender calls Write, or Buffer and Commit, and then Finish. The receiver
// calls Read or Next until [io.EOF], stores what it got, and calls Confirm. Only
// then does Finish succeed, so a stream that is cut short fails at both ends.
//
// # Protocol, version 1
//
// The connection's private data holds the hellos: an X25519 public key from each
// end, the dialer's with an HMAC by the shared key. A dialer without it gets no
// connection. HKDF-SHA-256 derives each direction's keys from the shared key, the
// X25519 secret and both hellos. Each end then proves that it has them by sealing
// the address of its ring.
//
// Data goes in records of up to 256 KiB. The sender WRITEs one into the next slot
// of the peer's ring and SENDs its length, and the receiver SENDs the slot back.
// Records are sealed with AES-128-GCM, or only signed with GMAC when both ends
// ask for no encryption. The nonce is the record's number, and the end marker's is
// their count, so none can be dropped, repeated or moved.
//
// # Carriers
//
// That is the protocol on one connection. Other carriers take the same records and
// messages, with the hellos as the first message from each end.
//
// On several links, each message is a notice of package bulk, and follows its record's
// write. The end marker's body lists what the sender wrote on each link: its own address
// and the peer's in 16 bytes each, and a count in 8. A dialer without the key is dropped at its hello.
//
// On a byte stream, such as ssh's, records and messages go in the frames of stream.go.
package channel
