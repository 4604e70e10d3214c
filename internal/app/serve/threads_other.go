//go:build !linux || !(amd64 || arm64) || noverbs

package serve

// startThreadsEarly does nothing where threads are Go's own, or no ulimit bounds them.
func startThreadsEarly() {}
