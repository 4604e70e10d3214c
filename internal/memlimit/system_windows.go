package memlimit

import (
	"unsafe"

	"golang.org/x/sys/windows"
)

var globalMemoryStatusEx = windows.NewLazySystemDLL("kernel32.dll").NewProc("GlobalMemoryStatusEx")

// memoryStatus is MEMORYSTATUSEX.
type memoryStatus struct {
	length, _        uint32
	_, availPhys     uint64
	_, availPageFile uint64 // what this process can still commit
	_, availVirtual  uint64
	_                uint64
}

func (l *limits) askSystem() {
	status := memoryStatus{length: uint32(unsafe.Sizeof(memoryStatus{}))}
	if ok, _, _ := globalMemoryStatusEx.Call(uintptr(unsafe.Pointer(&status))); ok != 0 {
		l.resident.consider(int64(status.availPhys), machineMemory)
		l.considerMapped(int64(status.availPageFile), heapChunk, "the commit limit (memory and page file)")
		l.considerMapped(int64(status.availVirtual), heapChunk, "the address space")
	}
}
