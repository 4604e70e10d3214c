//go:build interop && interop_full

package interop

import "testing"

// The other tests' rxe ends check serve.txt and dial.txt.
func TestRunCMTranscriptIsTheRealOnes(t *testing.T) { cmStepsAlone(t, cmEnd{lab.Guest(t), true}) }

func TestRunCMOverIPv6(t *testing.T) {
	t.Run("steps", func(t *testing.T) { eachCMPairing(t, cmPairings, cmStepsTogether(6, "")) })
	t.Run("UDP steps", func(t *testing.T) { eachCMPairing(t, cmPairings, cmStepsTogether(6, "-udp")) })
	t.Run("rping", func(t *testing.T) { eachCMPairing(t, cmPairings, cmRping(6)) })
}

func TestRunRpingWithItsOwnQueuePair(t *testing.T) { eachCMPairing(t, cmPairings, cmRping(4, "-q")) }

func TestRunEveryPerftestWithTheCM(t *testing.T) {
	for _, tool := range cmPerftests {
		t.Run(tool, func(t *testing.T) { eachCMPairing(t, cmPairings, cmPerftest(tool)) })
	}
}

func TestRunEveryFioVerb(t *testing.T) {
	for _, verb := range []string{"write", "read", "send"} {
		t.Run(verb, func(t *testing.T) { eachCMPairing(t, cmPairings, cmFio(verb)) })
	}
}

func TestRunMigratesWithAllMemoryPinned(t *testing.T) { migrateLiveGuest(t, true) }

func TestRunCMWaitOutlastsItsChannel(t *testing.T) {
	check := lab.UnderRun(t, lab.BuildC(t, "testdata/verbs/process.c"), "signal_after_channel")
	// Without the cache, freeing overwrites the memory.
	lab.Host(t).MustRun(t, check.WithEnv("GLIBC_TUNABLES=glibc.malloc.tcache_count=0").WithTimeout(programTimeout))
}
