package wire

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
)

type damage struct {
	offset int
	bits   byte
	idBits uint16
}

// passingDamage tries every value of every byte of p, and returns those that Check lets through.
func passingDamage(p *Packet) (packet []byte, found []damage) {
	flow := NewFlow(RoCE, here4, there4, 1)
	packet = seal(&flow, p)
	for offset := range packet {
		for bits := 1; bits < 256 && offset != variantByte; bits++ {
			packet[offset] ^= byte(bits)
			if id, ok := flow.Check(packet, 0); ok {
				found = append(found, damage{offset, byte(bits), id})
			}
			packet[offset] ^= byte(bits)
		}
	}
	return packet, found
}

func TestAliasesAreEveryDamagedByteThatFitsAnotherID(t *testing.T) {
	for _, size := range []int{0, 56, 60, 64, 256, 512, 1024, 2048, 4096} {
		t.Run(fmt.Sprint(size), func(t *testing.T) {
			t.Parallel()
			packet, found := passingDamage(&Packet{Op: WriteOnlyImm, Payload: make([]byte, size)})
			var got, want []damage
			for _, d := range found {
				got = append(got, damage{offset: d.offset, idBits: d.idBits})
			}
			for _, a := range aliases {
				if a.offset < len(packet) {
					want = append(want, damage{offset: a.offset, idBits: a.idBits})
				}
			}
			if !slices.Equal(got, want) || len(packet) <= FirstAlias != (len(got) == 0) {
				t.Errorf("%d bytes: these pass: %v, want %v", len(packet), got, want)
			}
		})
	}
}

func TestAliasesAreFarFromTheirID(t *testing.T) {
	least := uint16(1 << 15)
	for _, a := range aliases {
		for id := range 1 << 16 {
			distance := uint16(id) ^ a.idBits - uint16(id)
			least = min(least, distance, -distance)
			if id < MaxTrainID && uint16(id)^a.idBits < MaxTrainID {
				t.Fatalf("Verbena's ID %d has an alias that is Verbena's too", id)
			}
		}
	}
	if least != aliasDistance {
		t.Errorf("the least distance is %d, want %d", least, aliasDistance)
	}
}

func TestNoRisingIDsAreDamagedIntoATrustedRun(t *testing.T) {
	for _, a := range aliases {
		for first := range 1 << 16 {
			rising := true
			for id := uint16(first); rising && id != uint16(first+trustedRun-1); id++ {
				rising = ((id+1)^a.idBits)-(id^a.idBits) <= idSlack
			}
			if rising {
				t.Fatalf("the run from %#x may be rising IDs, each damaged by %#x", first, a.idBits)
			}
		}
	}
}

func TestOnlyAREPIsChangedByDamageThatPasses(t *testing.T) {
	for kind := range privateDataAt {
		m := Message{Kind: kind, MTU: 1024, Reason: ReasonInvalidMTU, Src: here4, Dst: there4.Addr()}
		p := m.Packet()
		want, _ := ParseMessage(&p)
		packet, found := passingDamage(&p)
		for _, d := range found {
			damaged := slices.Clone(packet)
			damaged[d.offset] ^= d.bits
			p.Parse(damaged)
			got, _ := ParseMessage(&p)
			if !slices.Contains([]Kind{REQ, REP, REJ, SIDRREQ, SIDRREP}, kind) {
				got.PrivateData = want.PrivateData // it reaches no program
			}
			if changed := !reflect.DeepEqual(got, want); changed != IsREP(&p) {
				t.Errorf("message %#x with %+v: changed = %v", kind, d, changed)
			}
		}
	}
}

// A follower drives a SenderIDs as an engine does, and counts what it lets through.
type follower struct {
	SenderIDs
	tick           int64
	doubts         []Doubt
	bad            []bool
	good, wrong    int
	reviews, drops int
}

func (f *follower) receive(id, idBits uint16, size int) {
	f.tick++
	p := SolvedID{ID: id ^ idBits, Exposed: size, Tick: f.tick}
	verdict := f.Judge(p)
	if verdict == Doubtful && p.EndsRun(f.doubts) {
		verdict = Intact
	}
	switch {
	case verdict == Doubtful:
		f.doubts, f.bad = append(f.doubts, Doubt{SolvedID: p}), append(f.bad, idBits != 0)
		return
	case verdict == Intact && len(f.doubts) > 0:
		f.reviews++
		f.Review(f.doubts, p, false)
		for i, d := range f.doubts {
			f.count(d.Verdict, f.bad[i])
		}
		f.doubts, f.bad = f.doubts[:0], f.bad[:0]
	case verdict == Intact:
		f.Accept(p)
	}
	f.count(verdict, idBits != 0)
}

func (f *follower) count(verdict Verdict, bad bool) {
	switch {
	case verdict == Intact && bad:
		f.wrong++
	case verdict == Intact:
		f.good++
	case !bad:
		f.drops++
	}
}

const ackSize = 20

// The test above shows that the aliases are all the single bytes that get this far.
func TestNoAliasPassesFromAnyID(t *testing.T) {
	// Each sender's IDs, from its first. The last is that of the ACK which it was asked for.
	for name, sender := range map[string]struct {
		known bool
		idle  int64
		steps [4]uint16
	}{
		"constant":          {true, 0, [4]uint16{}},
		"counter":           {true, 0, [4]uint16{1, 2, 3, 4}},
		"loss and reorder":  {true, 0, [4]uint16{90, 60, 95, 96}},
		"first packets":     {false, 0, [4]uint16{0, 1, 2, 3}},
		"short idle":        {true, 900, [4]uint16{700, 701, 702, 703}},
		"long idle":         {true, 90_000, [4]uint16{40_000, 40_001, 40_002, 40_003}},
		"idle and constant": {true, 9000, [4]uint16{}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var f follower
			for first := range 1 << 16 {
				// Each ID meets one alias and no damage; all aliases meet every pattern of damage.
				for _, damaged := range []int{0, 1 + first%7, 7} {
					f = follower{doubts: f.doubts, bad: f.bad}
					idBits := aliases[first/7%len(aliases)].idBits
					if sender.known {
						f.Accept(SolvedID{ID: uint16(first)})
					}
					f.tick += sender.idle
					for i, step := range sender.steps[:3] {
						f.receive(uint16(first)+step, idBits*uint16(damaged>>i&1), maxPacket)
					}
					f.receive(uint16(first)+sender.steps[3], 0, ackSize)
					if f.wrong > 0 || f.drops > 0 || f.erratic() {
						t.Fatalf("from ID %#x with packets %03b damaged by %#x: %+v", first, damaged, idBits, f)
					}
				}
			}
		})
	}
}

func TestASteadySenderIsNeverHeldAndEveryAliasIs(t *testing.T) {
	for id := range 1 << 16 {
		var s SenderIDs
		s.Accept(SolvedID{ID: uint16(id - 1)})
		p := SolvedID{ID: uint16(id), Exposed: maxPacket, Tick: 1}
		if s.Judge(p) != Intact {
			t.Fatalf("ID %#x is doubted", id)
		}
		for _, a := range aliases {
			if p.ID = uint16(id) ^ a.idBits; s.Judge(p) == Intact {
				t.Fatalf("ID %#x passes as %#x", id, p.ID)
			}
		}
	}
}

func TestLastingDamageNeverBecomesTheRule(t *testing.T) {
	for n := range 3 * len(aliases) {
		var f follower
		step, idBits := uint16(n%3), aliases[n/3].idBits
		for i, id := 0, uint16(0); i < 1<<16; i, id = i+1, id+step {
			if i%50 == 49 {
				f.receive(id, 0, ackSize)
			} else {
				f.receive(id, idBits, maxPacket)
			}
		}
		if f.wrong > 0 {
			t.Errorf("with steps of %d, %d damaged packets passed", step, f.wrong)
		}
	}
}

func TestAnErraticSenderIsServedAndFollowedOnceItSettles(t *testing.T) {
	var f follower
	random := rand.New(rand.NewPCG(1, 2))
	for range 10_000 {
		if f.receive(uint16(random.Uint32()), 0, maxPacket); len(f.doubts) > 0 {
			f.receive(uint16(random.Uint32()), 0, ackSize)
		}
	}
	if f.drops > 30 || f.reviews > 10 {
		t.Errorf("of 10,000 packets with random IDs, %d were dropped, and %d waited", f.drops, f.reviews)
	}
	f.receive(7, 0, ackSize)
	if f.receive(8, aliases[0].idBits, maxPacket); f.wrong > 0 {
		t.Error("damage inside a run of IDs passed")
	}
	for id := range uint16(steadyRun + 1) {
		f.receive(id, 0, maxPacket)
	}
	if f.erratic() {
		t.Error("it is still taken for erratic")
	}
}

func TestRxesCapturedIDsAreFollowed(t *testing.T) {
	for _, name := range []string{"rping-ipv4", "read-9000B", "write-9000B", "nvme-connect-write", "fetch-add"} {
		followers := make(map[string]*follower)
		for _, c := range readCaptures(t, name+".pcap") {
			key := c.src.Addr().String()
			if followers[key] == nil {
				followers[key] = new(follower)
			}
			followers[key].receive(c.id, 0, len(c.payload))
		}
		for key, f := range followers {
			if len(f.doubts) > 0 { // the ACK that we would have asked for
				f.receive(f.doubts[len(f.doubts)-1].ID+1, 0, ackSize)
			}
			if f.drops > 0 || f.reviews > 1 {
				t.Errorf("%s, from %s: %+v", name, key, f)
			}
		}
	}
}
