//go:build native

package main

import "C"

import "github.com/verbena-rdma/verbena/native/netdev"

// verbenaDescribeSysfs gives [netdev.Sysfs] as it is now, for the caller to free.
//
//export verbenaDescribeSysfs
func verbenaDescribeSysfs(out **C.char) C.int {
	list, err := listDevices()
	if err != nil {
		return fail("sysfs", err)
	}
	listed := make([]*netdev.Device, len(list))
	for i, d := range list {
		listed[i] = d.Device
	}
	*out = C.CString(netdev.Sysfs(listed, netdev.Machine))
	return 0
}
