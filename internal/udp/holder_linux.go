package udp

import (
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"os/user"
	"path"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// rxePort is taken by the rdma_rxe module, on the wildcard address.
const rxePort = 4791

func findHolder(addr netip.AddrPort) string { return describeHolder(os.DirFS("/"), addr) }

func describeHolder(root fs.FS, addr netip.AddrPort) string {
	socket, ok := findConflict(readSocketTables(root), addr)
	if !ok {
		return unknownHolder
	}
	if process, ok := processWithSocket(root, socket.inode); ok {
		return process
	}
	// A kernel socket looks like one of root's that no process has open.
	if socket.uid == 0 && socket.addr.Port() == rxePort && socket.addr.Addr().IsUnspecified() {
		if _, err := fs.Stat(root, "sys/module/rdma_rxe"); err == nil {
			return "the rdma_rxe kernel module"
		}
	}
	name := strconv.FormatUint(uint64(socket.uid), 10)
	if account, err := user.LookupId(name); err == nil {
		name = account.Username
	}
	return "a process of user " + printable(name)
}

// findConflict picks the socket most likely to keep addr from being bound.
func findConflict(sockets []socketEntry, addr netip.AddrPort) (best socketEntry, found bool) {
	want := addr.Addr()
	for _, s := range sockets {
		held := s.addr.Addr().Unmap()
		switch {
		case s.addr.Port() != addr.Port():
		case held.Is4() == want.Is4() && (held == want || held.IsUnspecified() || want.IsUnspecified()):
			return s, true
		case want.Is4() && held.IsUnspecified():
			// The table does not say whether [::] is dual-stack, so it is the last resort.
			best, found = s, true
		}
	}
	return best, found
}

// processWithSocket may search every namespace's processes, as inodes are unique across them.
func processWithSocket(root fs.FS, inode uint64) (words string, found bool) {
	target := fmt.Sprintf("socket:[%d]", inode)
	entries, _ := fs.ReadDir(root, "proc")
	for _, entry := range entries {
		dir := path.Join("proc", entry.Name())
		pid, err := strconv.Atoi(entry.Name())
		if err != nil || !hasLink(root, path.Join(dir, "fd"), target) {
			continue
		}
		name := "a process"
		if comm, _ := fs.ReadFile(root, path.Join(dir, "comm")); len(comm) > 1 {
			name = printable(strings.TrimSuffix(string(comm), "\n"))
		}
		return fmt.Sprintf("%s (pid %d)", name, pid), true
	}
	return "", false
}

func hasLink(root fs.FS, dir, target string) bool {
	entries, _ := fs.ReadDir(root, dir) // other users' processes are closed to us
	for _, entry := range entries {
		if link, _ := fs.ReadLink(root, path.Join(dir, entry.Name())); link == target {
			return true
		}
	}
	return false
}

// printable quotes a name that could otherwise drive the terminal.
func printable(name string) string {
	if utf8.ValidString(name) && !strings.ContainsFunc(name, func(r rune) bool { return !unicode.IsPrint(r) }) {
		return name
	}
	return strconv.Quote(name)
}
