//go:build interop

package interop

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/verbena-rdma/verbena/internal/expect"
	"github.com/verbena-rdma/verbena/internal/testlab"
)

func TestTsharkDecodesTrafficToSIW(t *testing.T) {
	host, guest := hostAndSIWGuest(t)
	file := filepath.Join(lab.TempDir(t), "wire.pcap")
	stop := startCapture(t, host, guest.IPv4, file)
	// A client of rping answers reads, and a server reads and writes.
	c := siwCase{4, "iwarp", 10001} // several TCP segments, and padding
	pingToRpingOnSIW(t, c, host, guest)
	rpingOnSIWToServe(t, c, host, guest)
	stop()

	checkIWARPDecoding(t, host, file, "MPA Request Frame", "MPA Reply Frame",
		"OpCode: Send (", "OpCode: Write (", "OpCode: Read Request (", "OpCode: Read Response (")
}

// checkIWARPDecoding wants tshark to find each of kinds in what host sent, and a good CRC on every frame.
func checkIWARPDecoding(t *testing.T, host *testlab.Machine, file string, kinds ...string) {
	t.Helper()
	// MPA has no port of its own, and the dialer's port may be one that tshark knows for something else.
	decode := func(file, filter string) string {
		return tshark(t, host, file, "-o", "tcp.try_heuristic_first:TRUE", "-Y", filter, "-P", "-O", "iwarp_mpa,iwarp_ddp_rdmap")
	}
	const goodCRC, badCRC = "(Good CRC32)", "(Bad CRC32"
	fromHost := "iwarp_mpa && ip.src == " + host.IPv4.String()
	if bad := decode(file, "_ws.malformed || _ws.expert.severity >= error"); bad != "" {
		t.Errorf("tshark finds fault with:\n%s", bad)
	}
	sent := decode(file, fromHost)
	wantText(t, sent, kinds...)
	if frames, good := strings.Count(sent, "ULPDU length: "), strings.Count(sent, goodCRC); good != frames {
		t.Errorf("%d of %d frames have a good CRC:\n%s", good, frames, sent)
	}

	// Damage the start of each ping's data, to show that tshark does check the CRC.
	captured, err := os.ReadFile(file)
	expect.OK(t, err)
	damaged := file + ".damaged"
	expect.OK(t, os.WriteFile(damaged, bytes.ReplaceAll(captured, []byte("rdma-ping-"), []byte("rdma-pong-")), 0o644))
	wantText(t, decode(damaged, fromHost), badCRC)
}
