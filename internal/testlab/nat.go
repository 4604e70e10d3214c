package testlab

import (
	"fmt"
	"testing"
)

// The router has one interface, and must not tell the inside host of the shorter way.
const masqueradeScript = `
cd /proc/sys/net/ipv4
echo 1 >ip_forward
echo 0 >conf/all/send_redirects
echo 0 >conf/eth0/send_redirects
nft 'table ip nat { chain out { type nat hook postrouting priority 100; ip saddr %v masquerade random; }; }'`

// NAT makes one host reach another over IPv4 through a new router, which it returns. The outside
// host sees the router's address, and a random port.
func (l *Lab) NAT(t testing.TB, inside, outside *Machine) (router *Machine) {
	t.Helper()
	router = l.Host(t)
	check(t, router.client.shell(fmt.Sprintf(masqueradeScript, inside.IPv4)))
	check(t, inside.client.shell(fmt.Sprintf("ip route add %v via %v", outside.IPv4, router.IPv4)))
	t.Cleanup(func() { check(t, inside.client.shell(fmt.Sprintf("ip route delete %v", outside.IPv4))) })
	return router
}
