// Package soak tests that the soft provider survives faults and scales. Each test runs the
// program in ./workload as two unprivileged processes, on two of the lab's hosts.
//
// "make soak-short" runs every fault briefly. "make soak" runs them for longer, and adds the tests
// of scale, which report speed and never judge it. Both need root.
package soak
