package nvmeof

import (
	"math"
	"net/netip"
	"strings"
	"testing"

	"github.com/verbena-rdma/verbena/internal/app/size"
)

func TestResolve(t *testing.T) {
	for address, want := range map[string]string{
		"": "[::]:4420", ":9": "[::]:9", "192.0.2.1": "192.0.2.1:4420", "fd00::1": "[fd00::1]:4420",
		"[fd00::1]": "[fd00::1]:4420", "[::ffff:192.0.2.1]:9": "192.0.2.1:9", "4420": "", ":65536": "", "a:b:c": "",
	} {
		if got, err := resolve(t.Context(), address); (err != nil) != (want == "") || err == nil && got.String() != want {
			t.Errorf("%q: %v, %v; want %q", address, got, err, want)
		}
	}
}

func TestHosts(t *testing.T) {
	var hosts Hosts
	if err := hosts.Set(" nqn.a\r\n, 192.0.2.0/24"); err != nil {
		t.Fatal(err)
	}
	inside, outside := netip.MustParseAddr("192.0.2.7"), netip.MustParseAddr("198.51.100.7")
	if !hosts.has("nqn.a", outside) || !hosts.has("nqn.b", inside) || hosts.has("nqn.ab", outside) || hosts.has("", outside) {
		t.Errorf("%v admits the wrong hosts", &hosts)
	}
	for _, text := range []string{"", "pc2", "nqn.a b", "nqn.a\u200b", "nqn." + strings.Repeat("a", 220)} {
		if hosts.Set(text) == nil {
			t.Errorf("%q was taken", text)
		}
	}
}

func TestRecipe(t *testing.T) {
	var local []netip.Prefix
	for _, text := range []string{"fd00::1/64", "172.17.0.1/16", "10.0.0.1/30", "192.168.1.5/24"} {
		local = append(local, netip.MustParsePrefix(text))
	}
	addrs := rankAddresses(local, []netip.Addr{local[2].Addr()}, []netip.Prefix{netip.MustParsePrefix("192.168.1.9/32")})
	got := strings.Join(recipe("roce", addrs, 9, "nqn.a;b", "nqn.host")[2:], "\n")
	const want = "nvme connect -t rdma -a 192.168.1.5 -s 9 -n 'nqn.a;b' -q nqn.host\n" +
		"# other addresses of this machine: 10.0.0.1 172.17.0.1 fd00::1"
	if got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}

func TestQueuesThatFit(t *testing.T) {
	for limit, want := range map[size.Bytes]int{0: 1, 8 * size.MiB: 1, 24 * size.MiB: 4, 44 * size.MiB: 8, math.MaxInt64: 8} {
		var warned bool
		if got := queuesThatFit(limit, func(string) { warned = true }); got != want || warned != (want < 8) {
			t.Errorf("in %v: %d queues, want %d; warned: %v", limit, got, want, warned)
		}
	}
}
