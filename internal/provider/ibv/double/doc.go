// Package double stands in for libibverbs and librdmacm in tests, with cards that exist only in
// memory. Each card has the [Profile] of a real driver: its limits, the verbs that it lacks, what it
// refuses and what it gets wrong. The double is strict, so what a card leaves undefined fails the test.
//
// It is a reading of the drivers' source, and no evidence of how hardware behaves.
package double
