// Package ibv is the provider for the machine's RDMA devices. It loads
// libibverbs and librdmacm at run time, so building it needs no C compiler.
//
// The build tag noverbs leaves the libraries out, as does any platform but Linux
// on amd64 or arm64. What remains can still tell that the machine has devices.
//
// Locks are taken in this order: a completion queue, an adapter's async reader,
// a queue pair, then the adapter's tables.
package ibv

// Provider implements the provider contract. The zero value is ready to use.
type Provider struct{}
