package wire

import (
	"bytes"
	"net/netip"
	"reflect"
	"slices"
	"testing"
	"time"
)

var (
	here4, there4 = netip.MustParseAddrPort("192.0.2.1:4791"), netip.MustParseAddrPort("192.0.2.2:4791")
	here6, there6 = netip.MustParseAddrPort("[2001:db8::1]:4791"), netip.MustParseAddrPort("[2001:db8::2]:4791")
)

func wantMessage(t *testing.T, got, want Message) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("\n got %+v\nwant %+v", got, want)
	}
}

func TestPSNsWrap(t *testing.T) {
	last := NewPSN(0xffffff)
	if got := last.Add(2); got != NewPSN(1) || got.Sub(last) != 2 || last.Sub(got) != -2 {
		t.Errorf("two after the last PSN is %v", got)
	}
}

func TestRNRDelays(t *testing.T) {
	const us = time.Microsecond
	for code, want := range map[uint8]time.Duration{0: 655360 * us, 1: 10 * us, 2: 20 * us, 3: 30 * us, 7: 120 * us, 12: 640 * us, 31: 491520 * us} {
		if got := RNR(code).RNRDelay(); got != want {
			t.Errorf("code %d is %v, want %v", code, got, want)
		}
	}
}

func TestFitMTU(t *testing.T) {
	for _, test := range []struct {
		link int
		dst  netip.AddrPort
		want int
	}{{1500, there4, 1024}, {1280, there6, 1024}, {4160, there4, 4096}, {4159, there4, 2048}, {4179, there6, 2048}, {65536, there6, 4096}, {300, there4, 0}} {
		if got := FitMTU(test.link, test.dst.Addr()); got != test.want {
			t.Errorf("FitMTU(%d, %v) = %d, want %d", test.link, test.dst.Addr(), got, test.want)
		}
	}
}

// These are the examples of internal/roce/PROTOCOL.md, worked out with zlib.
func TestTheDirectFormsICRC(t *testing.T) {
	const ack = "\x11\x40\xff\xff\x00\x00\x00\x11\x00\x00\x00\x01\x1f\x00\x00\x01"
	for addr, icrc := range map[netip.AddrPort]string{here4: "\x99\x18\x0b\x51", here6: "\x49\x87\xd0\xaf"} {
		flow := NewFlow(Direct, addr, addr, 1)
		if got := seal(&flow, &Packet{Op: Ack, DestQP: 17, PSN: NewPSN(1), Syndrome: Acked, MSN: 1}); string(got) != ack+icrc {
			t.Errorf("at %v: got % x, want % x", addr, got, ack+icrc)
		}
	}
}

func TestTheDirectFormIgnoresAddressesButNotContents(t *testing.T) {
	sender := NewFlow(Direct, here4, there4, 1)
	translated := NewFlow(Direct, netip.MustParseAddrPort("203.0.113.9:50000"), here4, 1)
	packet := seal(&sender, &Packet{Op: SendOnly, Payload: []byte("hello")})
	if _, ok := translated.Check(packet, 77); !ok {
		t.Error("it did not survive NAT")
	}
	for bit := range 8 * len(packet) {
		damaged := slices.Clone(packet)
		damaged[bit/8] ^= 1 << (bit % 8)
		if _, ok := translated.Check(damaged, 0); ok != (bit/8 == variantByte) {
			t.Errorf("with bit %d flipped, Check = %v", bit, ok)
		}
	}
}

func TestMalformedPacketsAreRefused(t *testing.T) {
	flow := NewFlow(RoCE, here6, there6, 1)
	good := seal(&flow, &Packet{Op: Ack})
	with := func(i int, b byte) []byte {
		changed := slices.Clone(good)
		changed[i] = b
		return changed
	}
	for name, packet := range map[string][]byte{
		"empty": nil, "no AETH": good[:16], "odd length": append(slices.Clone(good), 0),
		"payload on an ACK": append(slices.Clone(good), 0, 0, 0, 0), "padding alone": with(1, 0x10),
		"version 1": with(1, 1), "another partition": with(3, 0), "unknown opcode": with(0, 0x15),
		"RETH cut off": with(0, byte(WriteOnly)), "too long": append(with(0, byte(SendOnly)), make([]byte, maxPacket)...),
	} {
		if new(Packet).Parse(packet) {
			t.Errorf("%s: it parsed", name)
		}
	}
	if !new(Packet).Parse(with(2, 0x7f)) || !new(Packet).Parse(with(8, 0x7f)) {
		t.Error("a limited partition member, or reserved bits, were refused")
	}
}

func TestTrainsAreEvenAndNumberTheirIDs(t *testing.T) {
	flow := NewFlow(RoCE, here4, there4, 64)
	payload := bytes.Repeat([]byte{0xa5}, MaxMTU)
	var b Batch
	added := 0
	for ; ; added++ { // WRITEs of 20 packets
		op := WriteMiddle
		if added%20 == 0 {
			op = WriteFirst
		}
		if !b.Add(&flow, 0, &Packet{Op: op, PSN: NewPSN(uint32(added)), Payload: payload}) {
			break
		}
	}
	if !b.Add(&flow, 0, &Packet{Op: Ack, PSN: NewPSN(uint32(added))}) {
		t.Error("a full batch has no room for an ACK")
	}
	var shape []int
	next := NewPSN(0)
	for _, train := range b.Trains() {
		datagrams := slices.Collect(slices.Chunk(bytes.Join(train.Parts, nil), train.Stride))
		shape = append(shape, len(datagrams))
		for i, datagram := range datagrams {
			var p Packet
			if !p.Parse(datagram) || p.PSN != next {
				t.Fatalf("packet %v is %v", next, &p)
			}
			if id, ok := flow.Check(datagram, 0); !ok || int(id) != i {
				t.Fatalf("packet %d of its train was sealed with ID %d (%v)", i, id, ok)
			}
			next = next.Add(1)
		}
	}
	if want := []int{2, 15, 3, 2, 15, 3}; !slices.Equal(shape[:len(want)], want) || next != NewPSN(uint32(added+1)) {
		t.Errorf("trains have %v packets of %d, want %v and so on", shape, added+1, want)
	}
}

func TestPaddingNeverCarriesOldBytes(t *testing.T) {
	flow := NewFlow(RoCE, here4, there4, 1)
	var b Batch
	b.Add(&flow, 0, &Packet{Op: SendOnly, Payload: bytes.Repeat([]byte{0xff}, 64)})
	b.Reset()
	b.Add(&flow, 0, &Packet{Op: SendOnly, Payload: []byte{1}})
	if got := b.Trains()[0].Parts[0][bthSize:][:4]; !bytes.Equal(got, []byte{1, 0, 0, 0}) {
		t.Errorf("payload and padding = %x", got)
	}
}

func TestVerbenasFieldsSurviveTheTrip(t *testing.T) {
	extension := Extension{Version: 1, Window: 300 << 10, NoECN: true}
	for _, m := range []Message{
		{Kind: REQ, MTU: 512, Extension: extension, Src: here6, Dst: there6.Addr(), PrivateData: bytes.Repeat([]byte{1}, 56)},
		{Kind: REP, Extension: extension, PrivateData: bytes.Repeat([]byte{1}, 196)},
		{Kind: REQ, SRQ: true, Retries: 5, AckTimeout: 31, TrafficClass: 106, Src: here6, Dst: there6.Addr(), PrivateData: make([]byte, 56)},
		{Kind: REP, FlowControl: true, RNRRetries: 3, PrivateData: make([]byte, 196)},
		{Kind: REJ, Subject: AboutREP, Reason: ReasonInvalidMTU, MTU: 1024, PrivateData: bytes.Repeat([]byte{1}, 148)},
	} {
		p := m.Packet()
		got, _ := ParseMessage(&p)
		wantMessage(t, got, m)
	}
}

func FuzzPacket(f *testing.F) {
	for _, c := range readCaptures(f, "fetch-add.pcap") {
		f.Add(c.payload)
	}
	flow := NewFlow(RoCE, here4, there4, 1)
	f.Fuzz(func(t *testing.T, datagram []byte) {
		var p, again Packet
		if !p.Parse(datagram) {
			return
		}
		flow.Check(slices.Clone(datagram), 0)
		sealed := seal(&flow, &p)
		p.Migrated = true
		if !again.Parse(sealed) || !reflect.DeepEqual(p, again) {
			t.Fatalf("%+v came back as %+v", p, again)
		}
		if id, ok := flow.Check(sealed, 9); !ok || id != 0 {
			t.Fatalf("our own ICRC gives ID %d, %v", id, ok)
		}
	})
}

func FuzzMessage(f *testing.F) {
	for _, m := range capturedMessages(f, "*connect*.pcap") {
		f.Add(m.Packet().Payload)
	}
	f.Fuzz(func(t *testing.T, mad []byte) {
		p := Packet{Op: DatagramSend, DestQP: ManagementQP, QKey: managementQKey, Payload: mad}
		m, ok := ParseMessage(&p)
		if !ok {
			return
		}
		p = m.Packet()
		again, _ := ParseMessage(&p)
		wantMessage(t, again, m)
	})
}
