package cp

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net/netip"
	"time"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/app/transfer/channel"
	"github.com/verbena-rdma/verbena/internal/app/transfer/tree"
)

// Over ssh, the far end prints the banner and its version on a line. The near end
// sends a request, and the far end reports, each as a line of JSON. The end of its
// standard input tells the far end to go.
const (
	banner = "verbena-cp-protocol "

	// FarEndFlag makes verbena cp the far end. It and the banner never change.
	FarEndFlag = "far-end"

	// revision 1 adds several links.
	revision = 1

	maxRequest = 16 << 20 // well above any command line
	maxReport  = 64 << 10
)

type request struct {
	// Paths are sources to send, or one destination. They are bytes, as JSON's strings
	// would change a name that is not UTF-8.
	Paths     [][]byte    `json:"paths"`
	Send      bool        `json:"send"`
	Recursive bool        `json:"recursive"`
	Measure   bool        `json:"measure"`
	Probe     *tree.Probe `json:"probe,omitzero"` // if the near end receives

	Key       channel.Key      `json:"key"`
	NoEncrypt bool             `json:"no_encrypt"`
	Port      uint16           `json:"port"`
	Provider  verbena.Provider `json:"provider"`
	Wire      verbena.Wire     `json:"wire"`
	Timeout   time.Duration    `json:"timeout_ns"`
	// OrIWARP widens the direct wire to auto without RoCE. A far end of the first release
	// ignores it, and so stays off UDP 4791 too.
	OrIWARP bool `json:"or_iwarp,omitzero"`
	// Links asks for a channel over several links.
	Links bool `json:"links,omitzero"`
}

func (r request) channelOptions() channel.Options {
	return channel.Options{Key: r.Key, Purpose: fmt.Sprint("cp ", tree.Version), NoEncrypt: r.NoEncrypt}
}

// A report is a warning, an error, or the news that the far end listens.
type report struct {
	Warning string      `json:"warning,omitzero"`
	Error   string      `json:"error,omitzero"`
	Port    uint16      `json:"port,omitzero"`
	Addr    netip.Addr  `json:"addr,omitzero"`  // the one that ssh reached, if known
	Probe   *tree.Probe `json:"probe,omitzero"` // if the far end receives
	// Revision says what the far end knows beyond the first release, which sends none.
	Revision int `json:"revision,omitzero"`
}

func scanLines(r io.Reader, longest int) *bufio.Scanner {
	lines := bufio.NewScanner(r)
	lines.Buffer(nil, longest)
	return lines
}

func readJSON(lines *bufio.Scanner, into any) error {
	if lines.Scan() {
		return json.Unmarshal(lines.Bytes(), into)
	} else if err := lines.Err(); err != nil {
		return err
	}
	return io.EOF
}
