package soft

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"hash/crc32"
	"maps"
	"net"
	"net/netip"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/verbena-rdma/verbena/internal/expect"
)

// A script plays one end of a recorded conversation from a plain socket, and checks the
// other end's datagrams. It knows internal/roce/PROTOCOL.md, and nothing of package wire.
type script struct {
	t       *testing.T
	role    string
	socket  *net.UDPConn
	peer    netip.AddrPort
	numbers map[string]uint64
	latest  []byte // that the script sent
}

func newScript(t *testing.T, role string) *script {
	socket, err := net.ListenUDP("udp4", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
	expect.OK(t, err)
	t.Cleanup(func() { socket.Close() })
	return &script{t: t, role: role, socket: socket, numbers: make(map[string]uint64)}
}

// play runs the conversation in file. It edits its own datagrams' text, and before each
// datagram runs the cue of that title.
func (s *script) play(file string, edit *strings.Replacer, cues map[string]func()) {
	text, err := os.ReadFile(file)
	expect.OK(s.t, err)
	text = regexp.MustCompile(`#.*|\r`).ReplaceAll(text, nil)
	for paragraph := range strings.SplitSeq(strings.TrimSpace(string(text)), "\n\n") {
		title, body, _ := strings.Cut(paragraph, "\n")
		if cue := cues[title]; cue != nil {
			cue()
			delete(cues, title)
		}
		if strings.HasPrefix(title, s.role) {
			s.send(s.render(edit.Replace(body), s.numbers, nil))
		} else {
			s.await(title, body)
		}
	}
	if len(cues) > 0 {
		s.t.Errorf("%s has no datagram for the cues %v", file, cues)
	}
}

var numberToken = regexp.MustCompile(`^(\w+):(\d)([-+]1)?$`)

// render returns a datagram's bytes. It takes a new number from its place in seen, or else invents it.
func (s *script) render(body string, numbers map[string]uint64, seen []byte) (b []byte) {
	for token := range strings.FieldsSeq(body) {
		number := numberToken.FindStringSubmatch(token)
		if number == nil {
			digits, times, _ := strings.Cut(token, "*")
			run, err := hex.DecodeString(digits)
			expect.OK(s.t, err)
			n, _ := strconv.Atoi(times)
			b = append(b, bytes.Repeat(run, max(n, 1))...)
			continue
		}
		name, size := number[1], int(number[2][0]-'0')
		var word [8]byte
		if _, known := numbers[name]; !known {
			if len(seen) >= len(b)+size {
				copy(word[8-size:], seen[len(b):])
			} else {
				word[6], word[7] = 1, byte(len(numbers))
			}
			numbers[name] = binary.BigEndian.Uint64(word[:])
		}
		offset, _ := strconv.Atoi(number[3])
		binary.BigEndian.PutUint64(word[:], numbers[name]+uint64(offset))
		b = append(b, word[8-size:]...)
	}
	return b
}

// withICRC appends the direct form's ICRC for IPv4.
func withICRC(packet []byte) []byte {
	size := len(packet) + 4
	headers, _ := hex.DecodeString(fmt.Sprintf("ffffffffffffffff"+"45ff%04xffff4000ff11ffffffffffffffffffff"+"ffffffff%04xffff",
		20+8+size, 8+size))
	masked := append(headers, packet...) //nolint:gocritic // headers is spent
	masked[len(headers)+4] = 0xff
	return binary.LittleEndian.AppendUint32(bytes.Clone(packet), crc32.ChecksumIEEE(masked))
}

func (s *script) send(packet []byte) {
	s.latest = packet
	_, err := s.socket.WriteToUDPAddrPort(withICRC(packet), s.peer)
	expect.OK(s.t, err)
}

// await passes over other datagrams, as a busy machine makes an end repeat itself.
func (s *script) await(title, body string) {
	const ack, writeOnly, writeOnlyImm = 0x11, 0x0a, 0x0b
	expect.OK(s.t, s.socket.SetReadDeadline(time.Now().Add(patience)))
	buf, others := make([]byte, 1<<16), make(map[string]bool)
	for {
		n, from, err := s.socket.ReadFromUDPAddrPort(buf)
		if err != nil {
			s.t.Fatalf("%s: %v\nwant %x\nsaw  %v", title, err, s.render(body, s.numbers, nil), others)
		}
		numbers := maps.Clone(s.numbers)
		if bytes.Equal(buf[:n], withICRC(s.render(body, numbers, buf[:n]))) {
			s.numbers, s.peer = numbers, from
			return
		}
		others[hex.EncodeToString(buf[:n])] = true
		if n > 0 && (buf[0] == writeOnly || buf[0] == writeOnlyImm) && s.latest[0] == ack {
			s.send(s.latest)
		}
	}
}
