package firewall

import (
	"strings"
	"testing"
)

// oneRule returns a ruleset whose only chain accepts what its only rule leaves.
func oneRule(t *testing.T, statements string) *Ruleset {
	t.Helper()
	const input = `{"chain": {"family": "ip", "table": "filter", "name": "INPUT", "type": "filter", "hook": "input", "policy": "accept"}}`
	rules, err := Read(func(...string) (string, error) {
		return `{"nftables": [` + input + `, {"rule": {"family": "ip", "table": "filter", "chain": "INPUT", "expr": [` + statements + `]}}]}`, nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return rules
}

// Rules written by nft itself, and the kernel's own verdicts on them, are in interop/doctor_test.go.
func TestRulesThatNftCannotShow(t *testing.T) {
	for statements, want := range map[string]Fate{
		`{"xt": {"type": "target", "name": "REJECT"}}`:                   Dropped,
		`{"xt": {"type": "target", "name": "LOG"}}`:                      Passes,
		`{"xt": {"type": "match", "name": "comment"}}, {"drop": null}`:   Dropped,
		`{"xt": {"type": "match", "name": "conntrack"}}, {"drop": null}`: Depends,
		`{"counter": {}}, {"xt": null}`:                                  Depends,
		`"xt_conntrack", {"drop": null}`:                                 Depends,
		`{"jump": {"target": "INPUT"}}`:                                  Passes,
		`{"match": 7}, {"drop": null}`:                                   Depends,
	} {
		if got := oneRule(t, statements).Filter(Packet{"eth0", RoCE}).Fate; got != want {
			t.Errorf("%s: got %s, want %s", statements, got, want)
		}
	}
}

// As nft 1.0.6 lists "add @flood { ip saddr limit rate over 10/second } drop".
func TestALimitForEachSenderDoesNotDropAll(t *testing.T) {
	rules := oneRule(t, `{"set": {"op": "add", "elem": {"payload": {"protocol": "ip", "field": "saddr"}}, "set": "@flood",
		"stmt": [{"limit": {"rate": 10, "burst": 5, "per": "second", "inv": true}}]}}, {"drop": null}`)
	if got := rules.Filter(Packet{"eth0", RoCE}).Fate; got != Depends {
		t.Errorf("got %s, want %s", got, Depends)
	}
}

// The flag's JSON is garbage in nft 1.0.6, then a string, and later a list.
func TestADormantTableDropsNothing(t *testing.T) {
	for _, c := range []struct {
		json, text string
		want       Fate
	}{
		{`"t"`, "table inet t {\n\tflags dormant\n\n\tchain c {\n", Passes},
		{`["dormant", "owner"]`, "table inet t { # progname nft\n\tflags dormant,owner\n", Passes},
		{`"t"`, "table inet t { # progname nft\n\tflags owner\n}\ntable ip t {\n\tflags dormant\n", Dropped},
	} {
		rules, err := Read(func(args ...string) (string, error) {
			if args[0] != "--json" {
				return c.text, nil
			}
			return `{"nftables": [{"table": {"family": "inet", "name": "t", "flags": ` + c.json + `}},
				{"chain": {"family": "inet", "table": "t", "name": "c", "type": "filter", "hook": "input", "policy": "drop"}}]}`, nil
		})
		if got := rules.Filter(Packet{"eth0", RoCE}).Fate; err != nil || got != c.want {
			t.Errorf("%q: got %s and %v, want %s", c.text, got, err, c.want)
		}
	}
}

func TestCanRefuse(t *testing.T) {
	const ssh = `{"match": {"op": "==", "left": {"payload": {"protocol": "tcp", "field": "dport"}}, "right": 22}}, `
	for statements, want := range map[string]bool{
		ssh + `{"accept": null}`:         false,
		ssh + `{"drop": null}`:           true,
		`"xt_conntrack", {"drop": null}`: true,
		`{"vmap": {"key": {"meta": {"key": "iifname"}}, "data": {"set": [["eth0", {"drop": null}]]}}}`: true,
	} {
		if rules := oneRule(t, statements); rules.CanRefuse(rules.Incoming[0]) != want {
			t.Errorf("%s: want %v", statements, want)
		}
	}
}

func TestLetInSpeaksOneSystemsWords(t *testing.T) {
	commands := map[string]string{
		"linux": "$ sudo ufw allow 7174/udp && sudo ufw allow 7174/tcp && sudo ufw allow 7175:7184/udp\n" +
			"$ sudo firewall-cmd --permanent --add-port=7174/udp --add-port=7174/tcp --add-port=7175-7184/udp &&",
		"windows": "$ New-NetFirewallRule -DisplayName Verbena -Direction Inbound -Action Allow -Protocol UDP -LocalPort 7174,7175-7184\n" +
			"$ New-NetFirewallRule -DisplayName Verbena -Direction Inbound -Action Allow -Protocol TCP -LocalPort 7174\n",
		"darwin": "socketfilterfw --unblockapp",
	}
	for _, system := range []string{"linux", "windows", "darwin", ""} {
		steps := strings.Join(LetIn(system, ServeUDP, ServeTCP, Copy), "\n")
		for owner, command := range commands {
			if want := system == owner || system == ""; strings.Contains(steps, command) != want {
				t.Errorf("on %q, the commands of %s should be there: %v\n%s", system, owner, want, steps)
			}
		}
	}
}
