package nccllog

import (
	"bytes"
	"cmp"
	"slices"
	"strings"

	"github.com/verbena-rdma/verbena/internal/app/doctor/ncclenv"
)

// A problem is all the warnings of one trouble, told by the first.
type problem struct {
	*trouble
	sighting
	host  *host // an empty one if the line names none
	count int
	// wording tells unknown warnings apart.
	wording string
	// After one of them NCCL printed a backtrace, and so gave up; or went on; or the program quoted it as it died.
	unwound, outlived, quoted bool
}

func (l *Log) readWarning(r *record) {
	text := r.text
	switch {
	case len(text) == 0 || r.quoted && bytes.HasSuffix(text, []byte("]:")): // only a launcher's prefix
		return
	case contains(text, "Failed to open libibverbs"):
		l.noteClue(r, noLibrary, text)
	case containsAny(text, "Unable to open device", "ibv_open_device failed"):
		l.readUnopened(r)
	case contains(text, "Failed to initialize any NET plugin") || contains(text, "Error: network ") && contains(text, "not found"):
		l.noteClue(r, noNetwork, text)
	// Images carry this plugin everywhere, and it says so where there is no EFA.
	case contains(text, "NET/OFI") && containsAny(text, "nccl initialization failed", "Failing initialization", "initialize rdma protocol",
		"initialize sendrecv protocol", "Initializing plugin failed", "fi_getinfo", "Only EFA"):
		l.noteClue(r, pluginFailed, text)
	default:
		l.readTrouble(r)
	}
}

// readUnopened keeps the first device that the job wants. NCCL tries the others too,
// and names each only in a second line.
func (l *Log) readUnopened(r *record) {
	h, _ := l.process(r)
	switch first, name := &h.clues[cannotOpen], clip(word(after(r.text, "open device "))); {
	case first.text != "":
	case name == "" || r.cut:
		first.note(l.at, nil)
	case ncclenv.DeviceFilter(h.clues[deviceFilter].text).Takes(name, ncclenv.AnyPort):
		*first = sighting{l.at, name}
	default:
		*first = sighting{}
	}
}

func (l *Log) readTrouble(r *record) {
	switch t := classify(r.text); {
	case t == nil:
	case r.quoted:
		l.noteProblem(t, r, nil).quoted = true
	default:
		h, p := l.lookUp(r)
		p.warned = l.noteProblem(t, r, h)
	}
}

func (l *Log) noteProblem(t *trouble, r *record, h *host) *problem {
	var words, wording string
	if t == otherWarning { // known by its start, without numbers; a quotation of it has a launcher's prefix too
		words = string(slices.DeleteFunc(slices.Clone(r.text), isDigit))
		wording = words[:min(len(words), 32)]
	}
	i := slices.IndexFunc(l.problems, func(p *problem) bool { return p.trouble == t && strings.Contains(words, p.wording) })
	if i < 0 && t == otherWarning && len(l.problems) >= maxProblems {
		return l.noteProblem(moreWarnings, r, h)
	} else if i < 0 {
		i = len(l.problems)
		l.problems = append(l.problems, &problem{trouble: t, sighting: sighting{l.at, clip(r.text)}, host: cmp.Or(h, new(host)), wording: wording})
	}
	if !r.quoted || l.problems[i].count == 0 {
		l.problems[i].count++
	}
	return l.problems[i]
}

// classify returns nil for a warning that healthy jobs print.
func classify(text []byte) *trouble {
	switch {
	case containsAny(text, "Got completion", "Got CQE with error"):
		return classifyCompletion(text)
	case contains(text, "Call to ibv_"):
		return classifyCall(text)
	case contains(text, "async"):
		return classifyEvent(text)
	case containsAny(text, "no socket interface found", "is neither AF_INET", "No IP interface found", "no interface found", "No usable listening interface"):
		return noInterface
	case containsAny(text, "onnect to ", "onnecting to ", "Call to connect", "socketStartConnect", "PollConnect"):
		return classifyConnect(text)
	case contains(text, "wrong type "):
		return wrongSocketType
	case containsAny(text, "incompatible devices", "device is incompatible"):
		return mixedLinks
	case contains(text, "ncclIbRoceGetVersionNum"):
		return foreignGID
	case contains(text, "mixed local Net device counts"):
		return unequalCounts
	case contains(text, "register memory") && contains(text, "Cannot allocate memory"):
		return cannotPin
	case contains(text, "NET/OFI") && contains(text, " register memory"):
		return cannotRegister
	case contains(text, "/dev/shm") && !containsAny(text, "attaching", "unlink"), contains(text, "posix_fallocate failed"):
		return noSharedMemory
	case contains(text, "Unable to insert remote address"):
		return unreachableEFA
	case contains(text, "NET/OFI") && contains(text, "completed with error"):
		return failedTransfer
	case containsAny(text, "Accept failed", "execute operation Close", "Could not receive type from localRank", "/Plugin: Failed to find",
		"driver shutting down", " which can lead to ", "Failed to initialize GDRCopy"): // "can lead to" is RCCL's advice at every start
		return nil
	case containsAny(text, "closed by remote peer", "reset by peer", "Broken pipe", "Failed to execute operation", "closing connection", "Socket recv failed",
		"in abort state", "encountered a fatal error"):
		return peerClosed
	case containsAny(text, "Cuda failure", "CUDA failure", "HIP failure", "Duplicate GPU detected", "Message truncated", "message truncated", "collective mismatch"):
		return otherError
	}
	return otherWarning
}

// classifyCompletion goes by the status, in its three spellings: "with error 12,",
// "status=12 " and "status=IBV_WC_RETRY_EXC_ERR(12)".
func classifyCompletion(text []byte) *trouble {
	field := after(text, "status=")
	if starts(field, "IBV_") {
		field = after(field, "(")
	} else if field == nil {
		field = after(text, "with error ")
	}
	status, whole := number(field)
	if !whole {
		return flushed // from 2.29 such a line comes before the one with the status
	}
	if status == 12 && starts(after(text, "localGid "), "fe80:") {
		return linkLocalGID
	}
	return cmp.Or(statuses[status], otherError)
}

// statuses are values of enum ibv_wc_status.
var statuses = map[int32]*trouble{1: localLength, 4: localProtection, 5: flushed, 9: invalidRequest, 10: remoteAccess, 11: remoteAccess, 12: retriesExceeded, 13: notReady}

func classifyCall(text []byte) *trouble {
	pins := containsAny(text, "ibv_reg_mr", "ibv_create_cq", "ibv_create_qp")
	switch gid := after(text, "local GID "); {
	case contains(text, "retrying"):
		return nil
	case pins && (contains(text, "Cannot allocate memory") || bytes.HasSuffix(text, []byte(" failed"))): // old versions give no reason
		return cannotPin
	case contains(text, "ibv_reg_"):
		return cannotRegister
	case contains(text, "ibv_modify_qp"):
		if starts(gid, "index") {
			gid = after(gid, "local GID ")
		}
		routable := !starts(gid, "::,") && !starts(gid, "fe80:") && !starts(gid, "N/A") // or not shown
		if routable && containsAny(text, "timed out", "unreachable", "No route") {
			return unresolvedPeer
		}
		return badGID
	case pins || contains(text, "ibv_alloc_pd"):
		return refusedByCard
	}
	return otherWarning
}

func classifyEvent(text []byte) *trouble {
	switch {
	case containsAny(text, "port error", "catastrophic error") && !contains(text, "work queue"):
		return portError
	case containsAny(text, "access violation", "invalid request"):
		return invalidRequest
	case containsAny(text, "port active", "client reregistration", "GID table change", "communication established", "SM change", "LID change", "P_Key change"):
		return nil
	case contains(text, "fatal event") && !contains(text, "non-fatal"):
		return failedTransfer
	}
	return otherWarning
}

func classifyConnect(text []byte) *trouble {
	switch {
	case contains(text, "retrying"):
		return nil
	case contains(text, "incompatible"):
		return mixedLinks
	case containsAny(text, " 169.254.", " 172.17.0.1<", "No route to host", "unreachable", "timed out", "exceeded timeouts", "connection abort"):
		return unreachablePeer
	}
	return refused
}
