package nccllog

import (
	"bytes"
	"strings"
)

// A network is one of NCCL's own, or a plugin's.
type network struct {
	name string
	kind kind
}

type kind int

const (
	unknownKind kind = iota
	rdma
	tcp
	libfabric // either, by its provider
)

func kindOf(name string) kind {
	switch {
	case name == "IB" || name == "gIB" || strings.HasPrefix(name, "IBext"):
		return rdma
	case strings.HasSuffix(name, "Socket") || strings.Contains(name, "TCP"): // as Google's FastSocket and GPUDirectTCPX
		return tcp
	case name == "OFI" || strings.HasSuffix(name, "Libfabric"):
		return libfabric
	}
	return unknownKind
}

var providerKinds = map[string]kind{"tcp": tcp, "net": tcp, "sockets": tcp, "udp": tcp, "efa": rdma, "efa-direct": rdma, "verbs": rdma, "cxi": rdma}

// kind is what a process's network amounts to on its host.
func (h *host) kind(p *process) kind {
	if p.network.kind != libfabric {
		return p.network.kind
	}
	k := providerKinds[h.clues[provider].text]
	if k == unknownKind && p.has(direct) {
		return rdma
	}
	return k
}

// noteNetwork keeps the best proof of a process's network. Between equals, TCP
// counts: one communicator on it is enough to slow a job.
func (l *Log) noteNetwork(r *record, text []byte, how proof) (*host, *process) {
	const amazon, longestName = "AWS Libfabric", 64
	name := word(text[:min(len(text), longestName)])
	if starts(text, amazon) {
		name = text[:len(amazon)]
	}
	h, p := l.process(r)
	n := l.networks[string(name)]
	if n == nil {
		n = &network{string(name), kindOf(string(name))}
		mayBePart := r.cut && bytes.HasSuffix(r.text, text) && (n.kind == unknownKind || len(l.networks) > 0 && n.kind == rdma)
		if len(name) == 0 || mayBePart || len(l.networks) == maxNetworks {
			return h, p
		}
		l.networks[n.name] = n
	}
	if how > p.proof || how == p.proof && n.kind == tcp && p.network != n {
		p.network, p.networkAt, p.proof = n, l.at, how
		if n.kind == tcp && n.name != "Socket" {
			h.clues[tcpPlugin].note(l.at, name)
		}
	}
	return h, p
}
