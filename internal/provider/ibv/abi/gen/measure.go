package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
)

// facts are the values of C expressions.
type facts map[string]int

type field struct{ name, goType, member string }

func (s structure) list() (fields []field) {
	for words := strings.Fields(s.fields); len(words) > 0; words = words[3:] {
		fields = append(fields, field{words[0], words[1], words[2]})
	}
	return fields
}

func (s structure) size() string { return fmt.Sprintf("sizeof(struct %s)", s.c) }

func (s structure) offsetOf(f field) string {
	return fmt.Sprintf("offsetof(struct %s, %s)", s.c, f.member)
}

func (s structure) sizeOf(f field) string {
	return fmt.Sprintf("sizeof(((struct %s *)0)->%s)", s.c, f.member)
}

// measure compiles and runs a program that prints every fact that render needs.
func measure() (facts, error) {
	expressions := strings.Fields(constants)
	for _, s := range structures {
		expressions = append(expressions, s.size())
		for _, f := range s.list() {
			expressions = append(expressions, s.offsetOf(f), s.sizeOf(f))
		}
	}
	output, err := compileAndRun(printer(expressions))
	if err != nil {
		return nil, err
	}
	known := make(facts)
	for i, number := range strings.Fields(output) {
		if known[expressions[i]], err = strconv.Atoi(number); err != nil {
			return nil, err
		}
	}
	return known, nil
}

func printer(expressions []string) string {
	var c strings.Builder
	for _, header := range append([]string{"stddef.h", "stdio.h"}, headers...) {
		fmt.Fprintf(&c, "#include <%s>\n", header)
	}
	c.WriteString("int main(void) {\n")
	for _, e := range expressions {
		fmt.Fprintf(&c, "printf(\"%%ld\\n\", (long)%s);\n", e)
	}
	c.WriteString("}\n")
	return c.String()
}

func compileAndRun(source string) (string, error) {
	dir, err := os.MkdirTemp("", "abi")
	if err != nil {
		return "", err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	program := filepath.Join(dir, "measure")
	gcc := exec.Command("gcc", "-x", "c", "-o", program, "-")
	gcc.Stdin, gcc.Stderr = strings.NewReader(source), os.Stderr
	if err := gcc.Run(); err != nil {
		return "", fmt.Errorf("%w; this needs gcc, libibverbs-dev and librdmacm-dev", err)
	}
	output, err := exec.Command(program).Output()
	return string(output), err
}
