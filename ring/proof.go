package ring

import "github.com/verbena-rdma/verbena"

// A proof is for standard iWARP, where a write completes once TCP has it. A read is answered only after
// all before it has landed. Each end offers a byte for that, because siw may reset the connection over
// an empty read (siw_qp_sq_proc_tx).
type proof struct {
	read    verbena.Op
	target  verbena.Slice
	offered verbena.Remote
}

func newProof(conn *verbena.Conn) (*proof, error) {
	region, err := conn.Alloc(2, verbena.RemoteRead|verbena.ReadTarget)
	if err != nil {
		return nil, err
	}
	offered, err := conn.Remote(region)
	return &proof{verbena.Op{Kind: verbena.OpRead, ID: idProof}, region.Slice(1, 1), offered}, err
}

// describe returns the offered byte as a greeting has it.
func (p *proof) describe() entry {
	if p == nil {
		return entry{}
	}
	return entry{length: int(p.offered.Key), seq: p.offered.Addr}
}

// aim takes the byte that a greeting offers, if it does.
func (p *proof) aim(offer entry) {
	if p != nil && offer.length != 0 {
		p.read.Local, p.read.Remote = p.target, verbena.Remote{Addr: offer.seq, Len: 1, Key: uint32(offer.length)}
	}
}
