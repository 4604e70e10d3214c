// Package session starts the far end of cp or rsh through the user's ssh, and opens a channel to it.
//
// # Protocol
//
// The far end prints a banner with the tool's version, on a line. The near end sends a request, and
// the far end reports, each as a line of JSON. The end of its standard input tells the far end to go.
//
// From revision 1, the near end sends one more line after its dial, which says whether the channel is to
// go through ssh. If so, the far end reports that too, and both streams carry the channel from there on.
package session

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"time"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/app/transfer/channel"
)

const (
	// FarEndFlag makes a command the far end. It and the banner never change.
	FarEndFlag = "far-end"

	// revision counts what an end knows beyond the first release, which sends none. Revision 1
	// adds several links, the channel through ssh, a limit on the rate, and tree's extensions.
	revision = 1

	maxRequest = 16 << 20 // well above any command line
	maxReport  = 64 << 10
)

// A Tool is a command that has a far end.
type Tool struct {
	Name string
	// Version changes whenever two ends would no longer understand each other.
	Version int
	// SSH is the command that starts the far end, unless the user names another.
	SSH []string
}

func (t Tool) banner() string { return "verbena-" + t.Name + "-protocol " }

// A Request asks for a channel. A tool embeds it in a request of its own.
type Request struct {
	Key       channel.Key      `json:"key"`
	NoEncrypt bool             `json:"no_encrypt"`
	Port      uint16           `json:"port"`
	Provider  verbena.Provider `json:"provider"`
	Wire      verbena.Wire     `json:"wire"`
	Timeout   time.Duration    `json:"timeout_ns"`
	// OrIWARP widens the direct wire to auto without RoCE. A far end of the first release
	// ignores it, and so stays off UDP 4791 too.
	OrIWARP bool `json:"or_iwarp,omitzero"`

	Revision int `json:"revision,omitzero"`
	// Links asks for a channel over several links.
	Links bool  `json:"links,omitzero"`
	Limit int64 `json:"bytes_per_second,omitzero"`
}

func (r Request) channelOptions(t Tool) channel.Options {
	return channel.Options{Key: r.Key, Purpose: fmt.Sprint(t.Name, " ", t.Version), NoEncrypt: r.NoEncrypt}
}

// An Offer is the news that the far end listens. A tool may embed it in an answer of its own.
type Offer struct {
	Port     uint16     `json:"port,omitzero"`
	Addr     netip.Addr `json:"addr,omitzero"` // the one that ssh reached, if known
	Revision int        `json:"revision,omitzero"`
	// NoPort says why there is no Port.
	NoPort string `json:"no_port,omitzero"`
}

// A report is a warning, an error, an offer, or the far end's agreement to a choice.
type report struct {
	Warning string `json:"warning,omitzero"`
	Error   string `json:"error,omitzero"`
	Offer
	choice
}

type choice struct {
	ThroughSSH bool `json:"through_ssh,omitzero"`
}

var errLongLine = errors.New("a line is too long")

// readLine takes nothing from r beyond the line, as a channel may follow.
func readLine(r *bufio.Reader, longest int) (line []byte, err error) {
	for len(line) <= longest {
		part, err := r.ReadSlice('\n')
		if line = append(line, part...); !errors.Is(err, bufio.ErrBufferFull) {
			return line, err
		}
	}
	return nil, errLongLine
}

func readJSON(r *bufio.Reader, longest int, into ...any) error {
	line, err := readLine(r, longest)
	for _, value := range into {
		if err == nil {
			err = json.Unmarshal(line, value)
		}
	}
	return err
}
