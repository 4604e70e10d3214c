package report

import (
	"regexp"
	"slices"
	"strings"
)

// terms are the abbreviations and the words of the field that pages use. A page lists those
// that it has. The pattern is matched against whole words.
var terms = []struct{ label, pattern, meaning string }{
	{"atomic", `atomic`, "An RDMA operation that adds to a number in the other host's memory, and returns the old value."},
	{"CNP", `CNPs?|\w+_cnp_\w+`, "Congestion notification packet. A receiver sends one back when it gets marked packets, to slow their sender."},
	{"CPU", `CPU`, "Central processing unit. 100% is all of one core."},
	{"DCQCN", `DCQCN`, "Data center quantized congestion notification, which is RoCE's congestion control. A sender cuts its rate at each CNP, and raises it while none come."},
	{"direct", `wire (\w+ and )*direct`, "The wire on which two Verbena ends send RoCE's packets between ordinary UDP ports."},
	{"ECN", `ECN`, "Explicit congestion notification. A switch whose queue grows marks packets, and does not drop them."},
	{"fairness", `Jain's`, "Jain's index is 1 when all flows have equal rates, and 1/N when one of N flows has everything."},
	{"Gb/s", `[GM]b/s`, "Gigabits a second. 8 Gb/s is one gigabyte a second, and 1000 Mb/s is 1 Gb/s."},
	{"GID", `GIDs?`, "Global identifier, which is an RDMA port's address."},
	{"GPU", `GPUs?`, "Graphics processing unit."},
	{"headroom", `headroom`, "Buffer that is kept for the packets that are already on the cable when a pause is sent."},
	{"incast", `incast`, "Many hosts sending to one host at the same time."},
	{"iWARP", `(?i:iwarp)`, "The standard for RDMA over a TCP connection."},
	{"KiB, MiB", `[KMG]iB`, "1 KiB is 1024 bytes (B), 1 MiB is 1024 KiB, and 1 GiB is 1024 MiB."},
	{"Kmin, Kmax, Pmax", `Kmin|Kmax|Pmax`, "A switch marks no packets while its queue is below Kmin, a share that grows to Pmax between the two, and all above Kmax."},
	{"ms, µs", `ms|µs`, "Milliseconds and microseconds: thousandths and millionths of a second."},
	{"MTU", `MTU`, "Maximum transmission unit. In RDMA it is the most payload in one packet, in bytes."},
	{"NAK", `NAKs?`, "Negative acknowledgement, by which a receiver reports a missing packet."},
	{"NIC", `NICs?`, "Network interface card."},
	{"np_, rp_", `[nr]p_\w+`, "Linux's names for DCQCN's counters and settings. The notification point (np) is the receiver, and the reaction point (rp) is the sender."},
	{"p50, p99, p99.9", `p50|p99`, "Percentiles: the value that 50%, 99% or 99.9% of the samples do not exceed. p50 is the median."},
	{"PFC", `PFC`, "Priority flow control. A port whose buffer fills tells the other end of its link to pause."},
	{"provider", `provider`, "What does the RDMA: soft is Verbena's own software, and verbs is a device of the system, such as an RDMA card."},
	{"rail", `rails?`, "One port of each node, and the network between those ports. A node with several cards is on several rails."},
	{"RDMA", `RDMA`, "Remote direct memory access. One host reads or writes another's memory, without the other's program taking part."},
	{"RED", `RED`, "Random early detection, the rule by which a switch chooses the packets to mark."},
	{"retransmits", `retransmits`, "Packets that were sent again, because they or their acknowledgements were lost or late."},
	{"RoCE", `(?i:roce(v2)?)`, "RDMA over Converged Ethernet, the standard for RDMA in UDP packets."},
	{"TCP", `(?i:tcp)`, "Transmission Control Protocol, the ordinary reliable stream of the Internet."},
	{"tcp, as an operation", `(?m:^tcp$)`, "One plain TCP stream between the same hosts, without RDMA, for comparison."},
	{"trunk", `trunk`, "The link between two switches."},
	{"UDP", `UDP`, "User Datagram Protocol, which carries single packets and repeats none that is lost."},
	{"wire", `wire`, "The protocol that the soft provider speaks on the network."},
	{"write, read, send", `(?m:^(write|read|send)$)`, "RDMA's operations. A write puts data into the server's memory, a read fetches it from there, and a send is a message that the server's program receives."},
	{"xoff, xon", `xoff|xon`, "A port pauses its link when it holds more than xoff from it, and lets it resume below xon."},
}

// Terms explains those that the page uses, and those that the explanations use in turn.
func (p Page) Terms() (notes []Note) {
	used := make([]bool, len(terms))
	for unread := p.words(); len(unread) > 0; {
		text := strings.Join(unread, "\n")
		unread = nil
		for i, term := range terms {
			if !used[i] && regexp.MustCompile(`(^|\W)(`+term.pattern+`)\b`).MatchString(text) {
				used[i], unread = true, append(unread, term.meaning)
			}
		}
	}
	for i, term := range terms {
		if used[i] {
			notes = append(notes, Note{Label: term.label, Text: term.meaning})
		}
	}
	return notes
}

// words returns the page's distinct pieces of text, without its commands.
func (p Page) words() []string {
	words := []string{p.Title}
	for _, s := range p.Sections {
		words = append(append(words, s.Heading), s.Text...)
		for _, note := range s.Notes {
			words = append(words, note.Label, note.Text)
		}
		for _, chart := range s.Charts {
			title, legend := chart.caption()
			words = append(append(words, title), chart.units()...)
			for _, key := range legend {
				words = append(words, key.Name)
			}
		}
		if s.Table != nil {
			words = slices.Concat(words, s.Table.Header, slices.Concat(s.Table.Rows...))
		}
	}
	slices.Sort(words)
	return slices.Compact(words)
}
