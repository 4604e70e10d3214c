package progress

import "runtime"

// cThreads is more than poll at once in NCCL, which has a thread for each GPU of a node.
const cThreads = 16

// AddProcsForCThreads is for a library that a C program calls. A thread keeps its Go processor
// between calls, until the runtime's monitor takes it back. With too few, threads that poll
// empty queues make the one that has work wait for that, however often they yield the CPU.
func AddProcsForCThreads() {
	addedProcs = cThreads
	runtime.GOMAXPROCS(runtime.GOMAXPROCS(0) + cThreads)
}

var addedProcs int

// Cores returns how many the process may keep busy. GOMAXPROCS knows of a container's quota.
func Cores() int { return min(runtime.GOMAXPROCS(0)-addedProcs, runtime.NumCPU()) }
