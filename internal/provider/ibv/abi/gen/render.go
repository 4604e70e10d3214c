package main

import (
	"bytes"
	"fmt"
	"go/format"
	"strings"
)

const preamble = `// Code generated from the rdma-core headers by ./gen. DO NOT EDIT.

//go:build linux && (amd64 || arm64)

package abi

import (
	"structs"
	"unsafe"
)
`

func render(known facts) ([]byte, error) {
	var out, checks bytes.Buffer
	out.WriteString(preamble + "\nconst (\n")
	for name := range strings.FieldsSeq(constants) {
		fmt.Fprintf(&out, "%s = %d\n", name, known[name])
	}
	out.WriteString(")\n")
	for _, s := range structures {
		s.render(&out, &checks, known)
	}
	fmt.Fprintf(&out, "\n// These compile only if Go's layout is the C compiler's.\nvar (\n%s)\n", &checks)
	return format.Source(out.Bytes())
}

func (s structure) render(out, checks *bytes.Buffer, known facts) {
	var methods bytes.Buffer
	fmt.Fprintf(out, "\n// %s is struct %s.\ntype %[1]s struct {\n_ structs.HostLayout\n", s.name, s.c)
	end := 0
	padTo := func(offset int) {
		if offset > end {
			fmt.Fprintf(out, "_ [%d]byte\n", offset-end)
		}
	}
	check := func(want int, format string, args ...any) {
		fmt.Fprintf(checks, "_ [%d]byte = [unsafe.%s]byte{}\n", want, fmt.Sprintf(format, args...))
	}
	for _, f := range s.list() {
		offset, size := known[s.offsetOf(f)], known[s.sizeOf(f)]
		if offset < end {
			fmt.Fprintf(&methods, "\n// %s points to %s, which is in a union.\n", f.name, f.member)
			fmt.Fprintf(&methods, "func (s *%s) %s() *%s { return (*%[3]s)(unsafe.Add(unsafe.Pointer(s), %d)) }\n",
				s.name, f.name, f.goType, offset)
			check(size, "Sizeof(%s(0))", f.goType)
			continue
		}
		padTo(offset)
		fmt.Fprintf(out, "%s %s // %s\n", f.name, f.goType, f.member)
		check(offset, "Offsetof(%s{}.%s)", s.name, f.name)
		check(size, "Sizeof(%s{}.%s)", s.name, f.name)
		end = offset + size
	}
	if !s.borrowed {
		padTo(known[s.size()])
		check(known[s.size()], "Sizeof(%s{})", s.name)
	}
	fmt.Fprintf(out, "}\n%s", &methods)
}
