package nccllog

import (
	"bytes"
	"regexp"
	"strconv"

	"github.com/verbena-rdma/verbena/internal/app/doctor/ncclenv"
)

// readInfo takes what matters from an INFO record. Most of a large log is passed
// over here, by the first bytes of its text.
func (l *Log) readInfo(r *record) {
	text := r.text
	switch {
	case starts(text, "Channel ") || starts(text, "Ring ") || starts(text, "CollNet ") || starts(text, "Coll "):
		l.readChannel(r)
	case starts(text, "comm ") || starts(text, "ncclComm") || starts(text, "[Rank "):
		l.readCommunicator(r)
	case starts(text, "Using network "):
		l.noteNetwork(r, text[len("Using network "):], chosen)
	case starts(text, "Assigned NET plugin "):
		l.noteNetwork(r, text[len("Assigned NET plugin "):], chosen)
	case starts(text, "NET/"):
		l.readNet(r)
	case starts(text, "NCCL version "):
		l.readVersion(text)
	case starts(text, "NCCL_") || starts(text, "Comm config netName"):
		l.readSetting(r)
	case starts(text, "Bootstrap") && contains(text, ": Using "):
		h, _ := l.process(r)
		if address := after(text, ": Using "); isLonely(address) {
			h.clues[lonelyAddress].note(l.at, address)
		}
	case starts(text, "Connected all "):
		_, p := l.process(r)
		if p.marks |= started; contains(text, " GDR 0") && !p.plainAt.seen() {
			p.plainAt = l.at
		}
	case starts(text, "Failed to open libibverbs") || starts(text, "Cou") && contains(text, "not open libibverbs.so.1"):
		l.noteClue(r, noLibrary, text) // without the .1, that is tried next
	case len(l.problems) > 0 && isBacktrace(text):
		if _, p := l.lookUp(r); p.warned != nil {
			p.warned.unwound, p.warned = true, nil
		}
	}
}

func (l *Log) noteClue(r *record, c clue, text []byte) {
	h, _ := l.process(r)
	h.clues[c].note(l.at, text)
}

// isBacktrace knows "transport/net.cc:861 -> 2", which follows a warning that was an error.
func isBacktrace(text []byte) bool {
	file, _, _ := bytes.Cut(text, []byte(" "))
	return containsAny(file, ".cc:", ".h:", ".c:", ".cu:", ".cpp:") && contains(text, " -> ")
}

// isLonely knows an INTERFACE:ADDRESS that no other host can reach. Old versions list several.
func isLonely(list []byte) bool {
	first, _, _ := bytes.Cut(bytes.TrimPrefix(list, []byte("[0]")), []byte(" "))
	return starts(first, "docker") || starts(first, "virbr") || containsAny(first, ":127.", ":169.254.")
}

// readChannel reads a connection, which is the proof of a transport:
//
//	Channel 00/0 : 1[1] -> 2[0] [send] via NET/IB/0(8)/GDRDMA/Shared
func (l *Log) readChannel(r *record) {
	ends, via, found := bytes.Cut(r.text, []byte(" via "))
	if !found {
		return
	}
	path, isNet := bytes.CutPrefix(via, []byte("NET/"))
	if !isNet {
		_, p := l.process(r)
		if p.marks |= started; starts(via, "P2P/MNNVL") {
			p.marks |= nvlinkFabric
		}
		return
	}
	name, tail, whole := bytes.Cut(path, []byte("/"))
	if !whole {
		return
	}
	h, p := l.noteNetwork(r, name, connected)
	index, _ := number(tail)
	h.used |= 1 << min(index, 63)
	p.marks |= started
	receives := contains(ends, "[receive]")
	switch {
	case contains(tail, "/GDRDMA"):
		if p.marks |= direct; receives {
			p.marks |= directReceive
		}
	case r.cut:
	default:
		if !p.plainAt.seen() {
			p.plainAt = l.at
		}
		if receives {
			p.marks |= plainReceive
		}
	}
	if p.size == 0 {
		own := after(ends, " : ")
		if receives {
			own = after(ends, "> ")
		}
		if rank, ok := number(own); ok {
			p.noteRank(parseHead(r.head).gpu, rank, 0)
		}
	}
}

// readCommunicator reads either of:
//
//	comm 0x1 rank 0 nRanks 16 nNodes 2 localRanks 8 localRank 0 MNNVL 0
//	ncclCommInitRank comm 0x1 rank 0 nranks 16 cudaDev 0 ... - Init COMPLETE
func (l *Log) readCommunicator(r *record) {
	rank, hasRank := number(after(r.text, " rank "))
	size, hasSize := number(after(r.text, "anks "))
	if !hasRank || !hasSize {
		return
	}
	_, p := l.process(r)
	gpu, hasGPU := number(after(r.text, " cudaDev "))
	if !hasGPU {
		gpu = parseHead(r.head).gpu
	}
	p.noteRank(gpu, rank, size)
	if nodes, ok := number(after(r.text, " nNodes ")); ok {
		p.nodes = max(p.nodes, nodes)
		p.marks |= started
	}
	if contains(r.text, "Init COMPLETE") {
		p.marks |= started
	}
	if contains(r.text, "MNNVL 1") {
		p.marks |= nvlinkFabric
	}
}

func (l *Log) readNet(r *record) {
	switch text := r.text; {
	case starts(text, "NET/Socket") && contains(text, "Using [0]"):
		l.noteNetwork(r, []byte("Socket"), listedSockets)
	case starts(text, "NET/OFI Selected ") && contains(text, "rovider is ") && !r.cut:
		l.noteClue(r, provider, word(after(text, "rovider is ")))
	case contains(text, "GPU Direct RDMA Enabled for HCA"):
		l.noteClue(r, cardWithGDR, nil)
	case contains(text, "GPU Direct RDMA Disabled for HCA") && !starts(text, "NET/Socket"):
		l.noteClue(r, cardWithoutGDR, nil)
	case contains(text, "No device found"):
		l.noteClue(r, noDevice, text)
	case contains(text, ": Using [0]"): // from 2.24 an empty list is printed too
		if h, _ := l.noteNetwork(r, text[len("NET/"):], listedDevices); !h.devicesAt.seen() {
			list, _, whole := bytes.Cut(after(text, ": Using "), []byte(";"))
			h.devices, h.devicesAt, h.wholeList = l.readDevices(string(list)), l.at, whole
		}
	}
}

func (l *Log) readSetting(r *record) {
	if r.cut && !bytes.HasSuffix(r.text, []byte(".")) {
		return
	}
	value := after(r.text, " to ")
	switch name := string(word(r.text)); {
	case name == ncclenv.Disable && !starts(value, "0"):
		l.noteClue(r, disabled, []byte(name+"="+string(word(value))))
	case name == ncclenv.Net && bytes.EqualFold(word(value), []byte("Socket")),
		name == "Comm" && bytes.EqualFold(word(after(value, "NCCL_NET=")), []byte("Socket")):
		l.noteClue(r, disabled, []byte("NCCL_NET=Socket"))
	case name == ncclenv.HCA && len(value) > 0:
		value, _, _ = bytes.Cut(value, []byte(" [repeated ")) // by Ray
		l.noteClue(r, deviceFilter, value)
	case name == ncclenv.GIDIndex && !starts(value, "-"):
		l.noteClue(r, forcedGID, word(value))
	case name == ncclenv.GDRLevel && ncclenv.TurnsOffGDR(string(word(value))):
		l.noteClue(r, gdrOff, word(value))
	}
}

type device struct {
	name string
	port int
	link string // IB or RoCE
}

var listedDevice = regexp.MustCompile(`\] ?([\w.-]+):(\d+)[-:\d]*/(\w+)`)

// readDevices reads a list such as "[0]mlx5_0:1/IB [1]mlx5_1:1/RoCE [RO]".
func (l *Log) readDevices(list string) []device {
	if l.lists[list] == nil {
		for _, match := range listedDevice.FindAllStringSubmatch(list, -1) {
			port, _ := strconv.Atoi(match[2])
			l.lists[list] = append(l.lists[list], device{match[1], port, match[3]})
		}
	}
	return l.lists[list]
}
