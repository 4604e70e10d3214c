package nccllog

import "bytes"

// The markers are equally long.
const infoMarker, warnMarker = "NCCL INFO ", "NCCL WARN "

// A record is one message of NCCL's:
//
//	HOST:PID:TID [GPU] NCCL INFO text
//	HOST:PID:TID [GPU] FILE:LINE (FUNCTION) NCCL WARN text
type record struct {
	head, text []byte
	// cut means that the file ends in it, so its last word may be only a part.
	cut bool
	// quoted means that a program repeated it, without the head, as it died.
	quoted bool
}

func findMarker(text []byte) (at int, isWarning bool) {
	for {
		next := bytes.Index(text[at:], []byte("NCCL "))
		if next < 0 {
			return -1, false
		}
		at += next
		if isWarning = starts(text[at:], warnMarker); isWarning || starts(text[at:], infoMarker) {
			return at, isWarning
		}
		at++
	}
}

// trim ends the text where NCCL did. A log collector may have wrapped it in JSON.
func (r *record) trim(inJSON, mayBeCut bool) {
	text := r.text[:min(len(r.text), overlap)]
	text, _, _ = bytes.Cut(text, []byte(`\n`))
	if inJSON {
		text, _, _ = bytes.Cut(text, []byte(`"`))
	}
	r.cut = mayBeCut && len(text) == len(r.text)
	r.text = bytes.TrimSpace(text)
}

type head struct {
	start    int
	host     []byte
	pid, gpu int32
}

// parseHead reads backwards from the marker. People remove hosts from what they
// paste, so any part may be missing.
func parseHead(text []byte) head {
	const longestHead, longestHost = 512, 253
	h := head{start: len(text)}
	offset := max(0, len(text)-longestHead)
	text = text[offset:]
	open := bytes.LastIndex(text, []byte(" ["))
	if open < 0 {
		return h
	}
	h.gpu, _ = number(text[open+2:])
	rest := text[:open]
	for range 2 { // the thread, then the process
		digits := len(rest)
		for digits > 0 && isDigit(rest[digits-1]) {
			digits--
		}
		if digits == len(rest) || digits == 0 || rest[digits-1] != ':' {
			return head{start: h.start, gpu: h.gpu}
		}
		h.pid, _ = number(rest[digits:])
		rest = rest[:digits-1]
	}
	start := len(rest)
	for start > 0 && len(rest)-start < longestHost && isHostByte(rest[start-1]) {
		start--
	}
	if start > 0 && start < len(rest) && rest[start-1] == '\\' { // the n of an escaped line break
		start++
	}
	h.start, h.host = offset+start, rest[start:]
	return h
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

// isHostByte leaves out the dot, at which NCCL cuts a host's name.
func isHostByte(c byte) bool {
	return isDigit(c) || 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || c == '-' || c == '_'
}

// number reads the digits that text starts with. They are whole if something follows them.
func number(text []byte) (n int32, whole bool) {
	const mostDigits = 9
	i := 0
	for ; i < min(len(text), mostDigits) && isDigit(text[i]); i++ {
		n = n*10 + int32(text[i]-'0')
	}
	return n, i > 0 && i < len(text)
}

// word returns the name that text starts with.
func word(text []byte) []byte {
	return text[:len(text)-len(bytes.TrimLeftFunc(text, func(r rune) bool { return r <= 'z' && isHostByte(byte(r)) }))]
}
