package firewall

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// A Ruleset is what "nft --json list ruleset" gives; see libnftables-json(5).
type Ruleset struct {
	// Incoming are the base chains that can refuse an IP packet for this machine.
	Incoming []Chain

	rules map[Path][]rule
	sets  map[Path][]any
}

// A Path is a family, a table, and the name of a chain or a set in it.
type Path [3]string

func (p Path) String() string { return strings.Join(p[:], " ") }

// A Chain is a base chain.
type Chain struct{ Family, Table, Name, Type, Hook, Policy string }

// Path says where the chain is.
func (c Chain) Path() Path { return Path{c.Family, c.Table, c.Name} }

type rule struct {
	Family, Table, Chain, Comment string
	Handle                        int
	Expr                          []any
}

// Read asks for the ruleset with a function that runs nft, and returns its output.
func Read(nft func(args ...string) (string, error)) (*Ruleset, error) {
	r := &Ruleset{rules: make(map[Path][]rule), sets: make(map[Path][]any)}
	listing, err := nft("--json", "list", "ruleset")
	if err != nil || strings.TrimSpace(listing) == "" {
		return r, err
	}
	flagged, err := r.parse(listing)
	if err != nil {
		return r, fmt.Errorf("read the output of nft: %w", err)
	}
	if !flagged {
		return r, nil
	}
	// In JSON, nft 1.0.6 prints freed memory in place of a table's only flag, so the text must tell.
	text, err := nft("list", "ruleset")
	for _, table := range dormantTable.FindAllStringSubmatch(text, -1) {
		r.Incoming = slices.DeleteFunc(r.Incoming, func(c Chain) bool { return c.Family == table[1] && c.Table == table[2] })
	}
	return r, err
}

// The base chains of a dormant table are unregistered, and see no packet: nft(8), "Table flags".
var dormantTable = regexp.MustCompile(`(?m)^table (\S+) (\S+) \{.*\n(?:\tcomment .*\n)?\tflags .*\bdormant\b`)

// parse reads nft's JSON, and reports whether a table has flags.
func (r *Ruleset) parse(listing string) (flagged bool, err error) {
	var document struct {
		Nftables []struct {
			Table *struct{ Flags json.RawMessage }
			Chain *Chain
			Rule  *rule
			Set   *struct {
				Family, Table, Name string
				Elem                []any
			}
		}
	}
	if err := json.Unmarshal([]byte(listing), &document); err != nil {
		return false, err
	}
	for _, item := range document.Nftables {
		flagged = flagged || item.Table != nil && item.Table.Flags != nil
		if c := item.Chain; c != nil && c.Type == "filter" && slices.Contains([]string{"inet", "ip", "ip6"}, c.Family) &&
			(c.Hook == "prerouting" || c.Hook == "input") {
			r.Incoming = append(r.Incoming, *c)
		}
		if set := item.Set; set != nil {
			r.sets[Path{set.Family, set.Table, set.Name}] = set.Elem
		}
		if rule := item.Rule; rule != nil {
			chain := Path{rule.Family, rule.Table, rule.Chain}
			r.rules[chain] = append(r.rules[chain], *rule)
		}
	}
	return flagged, nil
}

// Handles returns those of a chain's rules that have a comment.
func (r *Ruleset) Handles(chain Path, comment string) (handles []int) {
	for _, rule := range r.rules[chain] {
		if rule.Comment == comment {
			handles = append(handles, rule.Handle)
		}
	}
	return handles
}

// A Packet is the first of a connection from another machine, over IPv4.
type Packet struct {
	Interface string `json:"interface"` // that it arrives on, or "" for any
	Port
}

// Filtering is what nftables does with a packet.
type Filtering struct {
	Packet
	Fate Fate `json:"fate"`
	// Chain is the one that may drop it.
	Chain Path `json:"chain,omitzero"`
}

// A Fate is what becomes of a packet.
type Fate string

// The fates.
const (
	Passes  Fate = "passes"
	Depends Fate = "depends" // on the sender, or on a match that is not understood
	Dropped Fate = "dropped"
)

// Filter follows a packet through each base chain, as any of them may drop it.
func (r *Ruleset) Filter(packet Packet) Filtering {
	result := Filtering{Packet: packet, Fate: Passes}
	for _, base := range r.Incoming {
		if base.Family == "ip6" {
			continue
		}
		if ends := r.follow(base, &packet); ends == drops {
			return Filtering{packet, Dropped, base.Path()}
		} else if ends&drops != 0 {
			result = Filtering{packet, Depends, base.Path()}
		}
	}
	return result
}

// CanRefuse reports whether a chain, or one that it leads to, may end any packet at all.
func (r *Ruleset) CanRefuse(base Chain) bool { return r.follow(base, nil)&drops != 0 }
