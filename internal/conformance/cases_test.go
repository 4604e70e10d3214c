package conformance

// halves are the two ends of a case. They share no memory, as they may run on
// different machines. The dialer speaks first on every connection, as iWARP requires.
type halves struct{ dialer, listener func(*half) }

// both is a case whose halves read alike.
func both(f func(*half)) halves { return halves{f, f} }

type testCase struct {
	name string // travels in private data, so at most 56 bytes
	halves
}

var cases = []testCase{
	{"connect/info", describesConnection},
	{"connect/private-data-full", privateData(56, 196)},
	{"connect/private-data-padded", privateData(3, 5)},
	{"connect/private-data-none", privateData(0, 0)},
	{"connect/rejection", rejection},
	{"connect/value-from-hook", valueFromHook},
	{"connect/many-at-once", manyDials},
	{"connect/listener-closed", listenerClosed},

	{"transfer/write", writeSizes},
	{"transfer/read", readSizes},
	{"transfer/send", sendSizes},
	{"transfer/scatter-gather", scatterGather},
	{"transfer/registered-memory", registeredMemory},
	{"transfer/both-ways", bothWays},

	{"atomics/results", atomics.needed(atomicResults)},
	{"atomics/contended", atomics.needed(contendedAtomics)},

	{"immediates/pool", immediateData.needed(immediatesInPool)},
	{"immediates/own-receives", immediateData.needed(immediatesInOwnReceives)},

	{"messages/sizes", messageSizes(0)},
	{"messages/raised-limit", messageSizes(40_000)},
	{"messages/slow-receiver", backPressure.needed(slowReceiver)},
	{"messages/nothing-lost", recvLosesNothing},
	{"messages/receive-too-small", receiveTooSmall},

	{"queues/full", queueFull},
	{"queues/shared", sharedQueue},
	{"queues/many-goroutines", manyGoroutines},

	{"order/read-then-write", readThenWrite},
	{"order/write-then-send", writeThenSend},

	{"protection/write-key", denied(readWrite, writing, wrongKey)},
	{"protection/write-past-end", denied(readWrite, writing, pastEnd)},
	{"protection/write-before-start", denied(readWrite, writing, beforeStart)},
	{"protection/write-wrapping", denied(readWrite, writing, wrapping)},
	{"protection/write-right", denied(readOnly, writing, asOffered)},
	{"protection/read-key", denied(readWrite, reading, wrongKey)},
	{"protection/read-past-end", denied(readWrite, reading, pastEnd)},
	{"protection/read-right", denied(writeOnly, reading, asOffered)},
	{"protection/atomic-key", atomics.needed(denied(everyRight, adding, wrongKey))},
	{"protection/atomic-range", atomics.needed(denied(everyRight, adding, beforeStart))},
	{"protection/atomic-right", atomics.needed(denied(readWrite, adding, asOffered))},
	{"protection/isolated-keys", isolatedKeys},
	{"protection/shared-domain", sharedDomain},

	{"regions/close-busy", closeBusyRegion},
	{"regions/close-under-writes", closeRegionUnderWrites},

	{"cancel/wait", cancelWait},
	{"cancel/transfers", cancelTransfers},
	{"cancel/stalled-write", backPressure.needed(cancelStalledWrite)},

	{"endings/close-delivers", closeDelivers},
	{"endings/close-after-many", closeAfterMany},
	{"endings/close-waits-for-receiver", backPressure.needed(closeWaitsForReceiver)},
	{"endings/close-outlasts-timeout", backPressure.needed(closeOutlastsTimeout)},
	{"endings/close-gives-up", backPressure.needed(closeGivesUp)},
	{"endings/abort", backPressure.needed(abortDropsWork)},
	{"endings/abort-during-close", backPressure.needed(abortDuringClose)},
	{"endings/close-wakes-callers", closeWakesCallers},
	{"endings/peer-closes-under-work", peerClosesUnderWork},
	{"endings/failure-flushes", confirmation.needed(failureFlushes)},
	{"endings/idle", idleOutlivesTimeout},
}
