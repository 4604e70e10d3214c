// Package testlab gives tests other machines to talk to: hosts, which are network namespaces, and
// guests, which run Debian's kernel with rdma_rxe or siw under QEMU. They share a switch that
// leads nowhere else.
//
//	var lab testlab.Lab
//
//	func TestMain(m *testing.M) {
//		defer lab.Close()
//		m.Run()
//	}
//
//	func TestPing(t *testing.T) {
//		host, guest := lab.Host(t), lab.Guest(t)
//		verbena := lab.Build(t, "./cmd/verbena")
//		guest.SetMTU(t, 1500)
//		guest.Start(t, testlab.Cmd("rping", "-s"))
//		guest.WaitRDMAListener(t, 7174)
//		host.MustRun(t, testlab.Cmd(verbena, "ping", "-c", "3", guest.IPv4.String()).AsNobody())
//	}
//
// Whatever a call starts or changes is undone when the test passed to it ends. Tests that use a
// guest share it, so they must not run in parallel.
//
// The lab needs root on Debian 12 for amd64, and fails rather than skips without it. Tests that
// use it carry the build tag interop (make interop), or interop_full if slow (make interop-full).
//
// Nothing is named outside the lab's own namespaces, so any number of labs can run at once, and
// all of it ends with the test binary, even one that is killed.
package testlab
