//go:build !linux

package tcp

func newNativePoller(Config) (Poller, error) { return newPortablePoller(), nil }
