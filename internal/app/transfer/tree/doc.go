// Package tree copies files and folders over a channel. The receiver trusts
// nothing that the sender says.
//
// # Protocol
//
// The sender walks its sources, and describes them in the messages of wire.go. A
// name is always one path element, in the folder that was entered last. It waits
// for answers only at the start, to learn what the destination cannot hold, and in
// folders that the receiver had already, to learn what is there. All else is one
// stream, in which small files share records. Where both ends have the extensions,
// one survey asks about thousands of folders and files, so no folder waits by itself.
//
// The channel authenticates every byte and the end, so data is not hashed again.
// Only what the receiver had already is, with BLAKE3, at both ends.
//
// # Partial copies
//
// A file is written beside its final name as .verbena-1-HASH.part, where 1 is the
// format's version and HASH is the first 16 bytes, in hex, of the final name's
// BLAKE3. It holds the start of the file and nothing else. Its writer holds a lock.
//
// A destination folder that the copy made holds the file for the name "/" until it is
// whole. That has the name of the source, so that the next run goes on in the same place.
package tree

import "github.com/verbena-rdma/verbena/internal/app/transfer/channel"

// Version changes whenever two ends would no longer understand each other.
const Version = 1

// A Stream is what a copy needs of a [channel.Channel].
type Stream interface {
	Write(p []byte) (int, error)
	Buffer() ([]byte, error)
	Commit(n int) error
	Flush() error
	Finish() error
	Next(limit int) ([]byte, error)
	Confirm() error
	Done() <-chan struct{}
	Err() error
}

var _ Stream = (*channel.Channel)(nil)
