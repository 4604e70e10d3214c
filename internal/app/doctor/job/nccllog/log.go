// Package nccllog reads the logs of one NCCL job, of any version and launcher, and
// says which transport its ranks used and what went wrong first.
//
// Logs are streamed. What is kept grows with the ranks and hosts, never with the lines.
package nccllog

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"unique"

	"github.com/verbena-rdma/verbena/internal/app/doctor/finding"
)

// The limits are above the largest jobs.
const (
	maxProcesses    = 1 << 18
	maxHosts        = 1 << 15
	maxNetworks     = 64
	maxProcessRanks = 64
	maxProblems     = 32
	maxQuote        = 400
)

// searchedProcesses of a host are found without a map, which would take a third of the memory.
const searchedProcesses = 16

// A Log is what has been learnt from a job's files. The zero value is ready.
type Log struct {
	files     []string
	at        position // of the line being read
	first     position // of the first sign of NCCL
	isLog     bool     // the file being read has such a sign
	err       error
	hosts     []*host
	hostNamed map[string]*host
	processes int
	overflow  map[processID]*process // those that a host has beyond searchedProcesses
	networks  map[string]*network
	lists     map[string][]device // by their text, which like hosts share

	version string
	// libibverbs' complaints name no host.
	wrongProvider, unloadedProvider, lowMemlock sighting

	problems []*problem
	// died means that the program reported a failure of NCCL.
	died bool
	// lastErrorAt is PyTorch's line "Last error:", after which it quotes a warning.
	lastErrorAt position
}

// A position is a line of one of the files. The zero value is nowhere.
type position struct {
	file int32 // from 1
	line uint32
}

func (p position) seen() bool { return p.file != 0 }

func (l *Log) place(p position) finding.Place {
	if !p.seen() {
		p = l.first
	}
	return finding.Place{File: l.files[p.file-1], Line: int(p.line)}
}

// A sighting is the first line of some kind, and the part of it that matters.
type sighting struct {
	position
	text string
}

func (s *sighting) note(at position, text []byte) {
	if !s.seen() {
		*s = sighting{at, clip(text)}
	}
}

func clip(text []byte) string {
	if len(text) > maxQuote {
		return strings.ToValidUTF8(string(text[:maxQuote]), "") + "..."
	}
	return unique.Make(string(text)).Value() // most hosts say the same
}

// A clue is a line that is harmless alone, but explains a fault on its host.
type clue int

const (
	disabled       clue = iota // NCCL_IB_DISABLE or NCCL_NET
	noLibrary                  // libibverbs did not load
	cannotOpen                 // a device
	noDevice                   // was left
	noNetwork                  // RDMA was demanded and not found
	deviceFilter               // NCCL_IB_HCA
	forcedGID                  // NCCL_IB_GID_INDEX
	gdrOff                     // NCCL_NET_GDR_LEVEL
	cardWithGDR                // a device can reach GPU memory
	cardWithoutGDR             // one cannot
	provider                   // libfabric's
	pluginFailed               // it did not start
	tcpPlugin                  // another plugin, that runs on TCP
	lonelyAddress              // the ranks meet where no other host can
	clues
)

type host struct {
	name      string
	clues     [clues]sighting
	devices   []device
	devicesAt position
	wholeList bool   // NCCL did not cut it
	used      uint64 // a bit for each device that has a connection
	processes []*process
}

type processID struct {
	host *host
	pid  int32
}

// A process is a rank, or several if it drives several GPUs.
type process struct {
	network   *network
	networkAt position
	plainAt   position // its first connection without GPUDirect
	warned    *problem // if that was its last line
	ranks     []gpuRank
	pid       int32
	size      int32 // of its largest communicator
	nodes     int32 // of that
	proof     proof
	marks     mark
}

type gpuRank struct{ gpu, rank int32 }

// A proof is how a process's network is known, weakest first.
type proof uint8

const (
	listedSockets proof = iota + 1 // NCCL 2.4 lists them on RDMA too
	listedDevices
	chosen
	connected
)

type mark uint8

const (
	direct        mark = 1 << iota // a connection has GPUDirect
	directReceive                  // a receiving one has
	plainReceive                   // a receiving one has not
	nvlinkFabric                   // it reached another node by NVLink
	started                        // it got past the bootstrap
)

func (p *process) has(m mark) bool { return p.marks&m != 0 }

func (h *host) has(m mark) bool {
	return slices.ContainsFunc(h.processes, func(p *process) bool { return p.has(m) })
}

// process returns the one that wrote a record, and so has outlived any warning before it.
func (l *Log) process(r *record) (*host, *process) {
	h, p := l.lookUp(r)
	if p.warned != nil {
		p.warned.outlived, p.warned = true, nil
	}
	return h, p
}

// lookUp sets l.err past a limit.
func (l *Log) lookUp(r *record) (*host, *process) {
	l.noteSign()
	origin := parseHead(r.head)
	name, pid := origin.host, origin.pid
	h := l.hostNamed[string(name)]
	if bare := bytes.TrimLeft(name, "0123456789"); h == nil && len(bare) > 0 {
		h = l.hostNamed[string(bare)] // a record that broke into another's number
	}
	if h == nil {
		h = &host{name: string(name)}
		l.hostNamed[h.name], l.hosts = h, append(l.hosts, h)
	}
	for _, p := range h.processes[:min(len(h.processes), searchedProcesses)] {
		if p.pid == pid {
			return h, p
		}
	}
	p := l.overflow[processID{h, pid}]
	if p == nil {
		p = &process{pid: pid}
		if h.processes = append(h.processes, p); len(h.processes) > searchedProcesses {
			l.overflow[processID{h, pid}] = p
		}
		if l.processes++; l.processes > maxProcesses || len(l.hosts) > maxHosts {
			l.err = fmt.Errorf("the logs have more than %d processes or %d hosts; give one job's at a time", maxProcesses, maxHosts)
		}
	}
	return h, p
}

// noteRank keeps the numbers of the largest communicator, which are those that users know.
func (p *process) noteRank(gpu, rank, size int32) {
	if size > p.size {
		p.size, p.ranks = size, p.ranks[:0]
	}
	known := slices.ContainsFunc(p.ranks, func(r gpuRank) bool { return r.gpu == gpu || r.rank == rank })
	if size == p.size && !known && len(p.ranks) < maxProcessRanks {
		p.ranks = append(p.ranks, gpuRank{gpu, rank})
	}
}
