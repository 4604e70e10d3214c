package device

import (
	"bytes"
	"errors"
	"net/netip"
	"testing"

	"golang.org/x/net/ipv4"
	"golang.org/x/net/ipv6"

	"github.com/verbena-rdma/verbena/internal/provider"
	"github.com/verbena-rdma/verbena/internal/roce/wire"
	"github.com/verbena-rdma/verbena/internal/roce/work"
	"github.com/verbena-rdma/verbena/internal/udp/udptest"
)

func (p *program) newDatagramQP(srq *SRQ) *QP {
	p.Helper()
	qp := p.newQP(UD, srq)
	p.must(qp.Modify(Attr{State: RTR}, SetState))
	p.must(qp.Modify(Attr{State: RTS}, SetState|SetSendPSN))
	return qp
}

// A datagram is a request and its destination.
type datagram struct {
	provider.SendRequest
	to Destination
}

func (p *program) datagram(id uint64, to netip.Addr, number uint32, size int) datagram {
	p.Helper()
	ah, err := NewAddressHandle(Address{Local: p.addr, Remote: to})
	p.must(err)
	return datagram{signaled(id, work.Send, p.at(0, size)), Destination{ah, number, programQKey}}
}

// sendTo posts the datagrams together, to the first one's destination.
func (p *program) sendTo(qp *QP, datagrams ...datagram) {
	p.Helper()
	var requests []provider.SendRequest
	for _, d := range datagrams {
		requests = append(requests, d.SendRequest)
	}
	_, err := qp.PostSendTo(datagrams[0].to, requests)
	p.must(err)
}

func TestDatagramsCarryTheirHeader(t *testing.T) {
	needManyLoopbacks(t)
	for name, pick := range map[string]func(*testing.T) netip.Addr{"IPv4": udptest.OwnLoopback, "IPv6": udptest.IPv6Loopback} {
		t.Run(name, func(t *testing.T) {
			a, b := newProgram(t, pick(t)), newProgram(t, pick(t))
			qa, qb := a.newDatagramQP(nil), b.newDatagramQP(nil)
			copy(a.memory, "hello")
			s := a.datagram(1, b.addr, qb.Number(), 0)
			s.to.AH.TrafficClass = 104
			s.Op, s.Imm, s.Segments = work.SendImm, 7, append(a.at(0, 2), a.at(2, 3)...)
			b.receive(qb, 2, append(b.at(0, 42), b.at(100, 3)...))
			a.sendTo(qa, s)
			a.want(1, work.Success)
			want := work.Completion{
				ID: 2, QP: qb.Number(), SrcQP: qa.Number(), Op: work.Recv, Len: 45, Imm: 7, With: work.WithGRH | work.WithImm,
				OverIPv4: a.addr.Is4(),
			}
			if got := b.want(2, work.Success); got != want || string(b.memory[40:42])+string(b.memory[100:103]) != "hello" {
				t.Errorf("received %+v and %q", got, b.memory[40:103])
			}
			const udpLength = 8 + 12 + 8 + 4 + 8 + 4 // UDP, BTH, DETH, immediate, padded data, ICRC
			var src, dst []byte
			var length, class int
			if a.addr.Is4() {
				h, err := ipv4.ParseHeader(b.memory[20:40])
				b.must(err)
				src, dst, length, class = h.Src.To4(), h.Dst.To4(), h.TotalLen-h.Len, h.TOS
			} else {
				h, err := ipv6.ParseHeader(b.memory[:40])
				b.must(err)
				src, dst, length, class = h.Src, h.Dst, h.PayloadLen, h.TrafficClass
			}
			if !bytes.Equal(src, a.addr.AsSlice()) || !bytes.Equal(dst, b.addr.AsSlice()) || length != udpLength || class != 104 {
				t.Errorf("the header is % x", b.memory[:40])
			}
		})
	}
}

func TestDatagramsNeedTheQKey(t *testing.T) {
	a, b := twoPrograms(t)
	qa, qb := a.newDatagramQP(nil), b.newDatagramQP(nil)
	wrong, own := a.datagram(1, b.addr, qb.Number(), 1), a.datagram(2, b.addr, qb.Number(), 2)
	wrong.to.QKey, own.to.QKey = programQKey+1, 1<<31
	b.receive(qb, 3, b.at(0, 100))
	a.sendTo(qa, wrong)
	a.sendTo(qa, own)
	if got := b.want(3, work.Success); got.Len != wire.GRHSize+2 {
		t.Errorf("received %d bytes", got.Len)
	}
}

func TestDatagramLengths(t *testing.T) {
	a, b := twoPrograms(t)
	qa, qb := a.newDatagramQP(nil), b.newDatagramQP(nil)
	full := a.datagram(1, b.addr, qb.Number(), 1024)
	b.receive(qb, 2, b.at(0, wire.GRHSize+1023))
	b.receive(qb, 3, b.at(0, wire.GRHSize+1024))
	a.receive(qa, 5, nil)
	a.sendTo(qa, full, full, a.datagram(4, b.addr, qb.Number(), 1025), full)
	b.want(2, work.LocalLength)
	b.want(3, work.Success)
	a.want(1, work.Success)
	a.want(1, work.Success)
	a.want(4, work.LocalLength)
	a.want(5, work.Flushed)
	a.want(1, work.Flushed)

	full.Op = work.Write
	if _, err := qb.PostSendTo(full.to, []provider.SendRequest{full.SendRequest}); !errors.Is(err, ErrInvalid) {
		t.Errorf("a write as a datagram: %v", err)
	}
}

func TestDatagramsAllocateNothing(t *testing.T) {
	a, b := twoPrograms(t)
	qa, qb := a.newDatagramQP(nil), b.newDatagramQP(nil)
	d := a.datagram(1, b.addr, qb.Number(), 100)
	receives, sends := []provider.RecvRequest{{Segments: b.at(0, 200)}}, []provider.SendRequest{d.SendRequest}
	wantNoAllocations(a, b, 1, func() error {
		_, err := qb.PostRecv(receives)
		if err == nil {
			_, err = qa.PostSendTo(d.to, sends)
		}
		return err
	})
}
