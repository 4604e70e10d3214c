// Command gen writes package abi from the installed headers, by asking gcc.
package main

import (
	"bytes"
	"flag"
	"fmt"
	"log"
	"os"
)

func main() {
	file := flag.String("o", "generated.go", "the file to write")
	check := flag.Bool("check", false, "write nothing, and fail if the file is out of date")
	flag.Parse()
	log.SetFlags(0)
	if err := run(*file, *check); err != nil {
		log.Fatal(err)
	}
}

func run(file string, check bool) error {
	facts, err := measure()
	if err != nil {
		return err
	}
	source, err := render(facts)
	if err != nil {
		return err
	}
	if !check {
		return os.WriteFile(file, source, 0o644)
	}
	committed, err := os.ReadFile(file)
	if err == nil && !bytes.Equal(committed, source) {
		return fmt.Errorf("%s differs from the installed headers; run go generate ./internal/provider/ibv/abi", file)
	}
	return err
}
