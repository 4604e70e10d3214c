// Package pcap writes the packets of a [verbena.Config.Tap], or of a simulation,
// to a file that Wireshark opens.
package pcap

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
	"github.com/gopacket/gopacket/pcapgo"
)

const (
	snapLength = 1 << 18 // tcpdump's default, and more than any UDP packet
	bufferSize = 1 << 20
	// flushDelay bounds what a killed process loses, and how far a reader of the
	// growing file is behind.
	flushDelay = 250 * time.Millisecond
)

// A Capture is a pcap file being written. It is safe for concurrent use.
type Capture struct {
	mu      sync.Mutex
	file    io.WriteCloser // nil once closed
	buffer  *bufio.Writer  // keeps the first write error for Close
	packets *pcapgo.Writer
	flusher *time.Timer // nil unless a flush is due
}

// Create starts a capture at path, replacing any file there. The file is
// private, because a capture holds the data and the memory keys.
func Create(path string) (*Capture, error) { return create(path, layers.LinkTypeRaw) }

// CreateEthernet is Create for a capture of Ethernet frames.
func CreateEthernet(path string) (*Capture, error) { return create(path, layers.LinkTypeEthernet) }

func create(path string, link layers.LinkType) (*Capture, error) {
	if old, err := os.Stat(path); err == nil && old.Mode().IsRegular() {
		if err := os.Chmod(path, old.Mode()&^0o077); err != nil {
			return nil, fmt.Errorf("cannot make the capture private: %w; remove that file, or name another", err)
		}
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return nil, fmt.Errorf("cannot write the capture: %w", err)
	}
	return start(file, link)
}

// start writes the header at once, so that a full disk is known before any traffic.
func start(file io.WriteCloser, link layers.LinkType) (*Capture, error) {
	buffer := bufio.NewWriterSize(file, bufferSize)
	c := &Capture{file: file, buffer: buffer, packets: pcapgo.NewWriterNanos(buffer)}
	if err := cmp.Or(c.packets.WriteFileHeader(snapLength, link), buffer.Flush()); err != nil {
		_ = file.Close()
		return nil, fmt.Errorf("cannot write the capture: %w", err)
	}
	return c, nil
}

// Tap records one IPv4 or IPv6 packet. A failure shows in Close.
func (c *Capture) Tap(ipPacket []byte) { c.Record(time.Time{}, ipPacket, len(ipPacket)) }

// Record records the first bytes of a packet of some length, as of a time. The zero time is now.
func (c *Capture) Record(at time.Time, first []byte, length int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.file == nil {
		return
	}
	info := gopacket.CaptureInfo{Timestamp: at, CaptureLength: len(first), Length: length}
	if c.packets.WritePacket(info, first) == nil && c.flusher == nil {
		c.flusher = time.AfterFunc(flushDelay, c.flush)
	}
}

func (c *Capture) flush() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.flusher = nil
	_ = c.buffer.Flush()
}

// Close finishes the file, and reports any packet that could not be written.
// Packets tapped later are dropped.
func (c *Capture) Close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.file == nil {
		return nil
	}
	if c.flusher != nil {
		c.flusher.Stop()
	}
	err := cmp.Or(c.buffer.Flush(), c.file.Close())
	c.file = nil
	if err != nil {
		return fmt.Errorf("the capture is incomplete: %w", err)
	}
	return nil
}
