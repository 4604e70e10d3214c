// Package abi holds the structures and constants of libibverbs and librdmacm, as
// the C compiler lays them out on 64-bit Linux. Fields that Verbena does not use
// are padding. To add one, name it in gen/spec.go and run go generate.
package abi

//go:generate go run ./gen -o generated.go
