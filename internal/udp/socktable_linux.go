package udp

import (
	"encoding/binary"
	"encoding/hex"
	"errors"
	"io/fs"
	"net/netip"
	"strconv"
	"strings"
)

// A socketEntry is a line of /proc/net/udp or udp6.
type socketEntry struct {
	addr  netip.AddrPort
	uid   uint32
	inode uint64
}

// readSocketTables lists the UDP sockets of the calling thread's network
// namespace. /proc/net would show the main thread's, which may differ.
func readSocketTables(root fs.FS) (sockets []socketEntry) {
	for _, name := range []string{"udp", "udp6"} {
		table, _ := fs.ReadFile(root, "proc/thread-self/net/"+name) // udp6 is absent without IPv6
		for line := range strings.Lines(string(table)) {
			if s, ok := parseSocketLine(line); ok {
				sockets = append(sockets, s)
			}
		}
	}
	return sockets
}

func parseSocketLine(line string) (socketEntry, bool) {
	const localColumn, uidColumn, inodeColumn = 1, 7, 9
	columns := strings.Fields(line)
	if len(columns) <= inodeColumn {
		return socketEntry{}, false
	}
	addr, ok := parseTableAddr(columns[localColumn])
	uid, uidErr := strconv.ParseUint(columns[uidColumn], 10, 32)
	inode, inodeErr := strconv.ParseUint(columns[inodeColumn], 10, 64)
	return socketEntry{addr, uint32(uid), inode}, ok && uidErr == nil && inodeErr == nil
}

// parseTableAddr reads hexadecimal ADDRESS:PORT. The kernel prints the address
// as 32-bit numbers loaded in host order.
func parseTableAddr(text string) (netip.AddrPort, bool) {
	ipText, portText, _ := strings.Cut(text, ":")
	raw, ipErr := hex.DecodeString(ipText)
	port, portErr := strconv.ParseUint(portText, 16, 16)
	for word := raw; len(word) >= 4; word = word[4:] {
		binary.NativeEndian.PutUint32(word, binary.BigEndian.Uint32(word))
	}
	ip, ok := netip.AddrFromSlice(raw)
	return netip.AddrPortFrom(ip, uint16(port)), ok && errors.Join(ipErr, portErr) == nil
}
