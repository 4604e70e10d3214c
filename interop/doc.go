// Package interop holds the tests that need other machines: network namespaces,
// and guests that run Linux's own RDMA stack. Run them with "make interop", and
// the slow ones too with "make interop-full".
//
// Verbena always runs without privileges here. The tests share the lab's guests,
// so none runs in parallel.
package interop
