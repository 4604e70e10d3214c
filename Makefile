SHELL := bash
.SHELLFLAGS := -eu -o pipefail -c
.DEFAULT_GOAL := all

BIN := bin
PREFIX ?= /usr/local
# Some shells leave the tilde in PREFIX=~/.local.
INSTALL_DIR = $(patsubst ~/%,$(HOME)/%,$(PREFIX))
DEST = '$(DESTDIR)$(INSTALL_DIR)'

# The version comes from git, whatever GOFLAGS says. Go would fail on a clone that git refuses to read.
VCS = -buildvcs=$(shell git rev-parse HEAD >/dev/null 2>&1 && echo auto || echo false)

# A count, because go test can report the end of a fuzzing time as a failure.
FUZZTIME ?= 100000x
# Extra flags for go test, as in: make interop TESTFLAGS='-run Ping'
TESTFLAGS ?=

ALL_TAGS := interop,interop_full
PLATFORMS := linux/amd64 linux/arm64 windows/amd64 darwin/arm64 darwin/amd64
LAB_PACKAGES := $(patsubst %,./%/...,$(wildcard internal/testlab interop))

# go test passes a test that skipped, which in the lab would hide a missing peer.
FAIL_ON_SKIP := awk '!/^=== (RUN|PAUSE|CONT)/ { print; fflush() } /^ *--- SKIP/ { skipped++ } \
	END { if (skipped) { print "FAIL: " skipped " skipped, and lab tests must not skip"; exit 1 } }'

# One package at a time: emulated guests need every core.
LAB_TEST = go test -v -p 1 -count 1 -tags $(1) -timeout $(2) $(TESTFLAGS) $(LAB_PACKAGES) | $(FAIL_ON_SKIP)

.PHONY: all manuals install uninstall dist help build test race race-short lint lint-scripts vet abi static fuzz \
	interop interop-full soak soak-short bench

all: build native capi manuals ## Build the command, its libraries and its manual pages (the default)

include native/native.mk native/capi.mk gpu/check/check.mk

COMPLETIONS := bash-completion/completions/verbena zsh/site-functions/_verbena fish/vendor_completions.d/verbena.fish

manuals: build ## Write manual pages and shell completions into bin/share
	@rm -rf $(BIN)/share && mkdir -p $(BIN)/share/man/man1 $(addprefix $(BIN)/share/,$(dir $(COMPLETIONS)))
	CGO_ENABLED=0 go run -tags manpages ./cmd/verbena $(BIN)/share/man/man1
	for file in $(COMPLETIONS); do $(BIN)/verbena completion $${file%%[-/]*} >$(BIN)/share/$$file; done

# After make, sudo make install only copies: root's PATH may have no Go, and its caches are empty.
# The stand-ins have a folder of their own, as on the library path they would hide real devices.
install: $(if $(and $(SUDO_USER),$(wildcard $(BIN)/share)),,all) ## Install them under PREFIX (/usr/local)
	install -D -m 755 -t $(DEST)/bin $(BIN)/verbena
	install -D -m 644 -t $(DEST)/include $(CAPI)/verbena.h
	install -D -m 644 -t $(DEST)/lib $(BIN)/lib/$(CAPI_SONAME)
	ln -sf $(CAPI_SONAME) $(DEST)/lib/libverbena.so
	{ realpath -ms '$(INSTALL_DIR)' | sed 's/ /\\ /g; s/^/prefix=/'; cat $(CAPI)/verbena.pc.in; } | \
		install -D -m 644 /dev/stdin $(DEST)/lib/pkgconfig/verbena.pc
	install -d $(DEST)/lib/verbena
	cp -P --remove-destination $(LIBS)/* $(DEST)/lib/verbena
	chmod 644 $(DEST)/lib/verbena/*.so*
	chmod 755 $(DEST)/lib/verbena/print-sysfs
	install -D -m 644 -t $(DEST)/share/man/man1 $(BIN)/share/man/man1/*
	for file in $(COMPLETIONS); do install -D -m 644 $(BIN)/share/$$file $(DEST)/share/$$file; done

uninstall: ## Remove from PREFIX what install or an archive put there
	rm -rf $(addprefix $(DEST)/,bin/verbena include/verbena.h lib/verbena lib/$(CAPI_SONAME) lib/libverbena.so \
		lib/pkgconfig/verbena.pc share/doc/verbena share/man/man1/verbena{,-*}.1 $(COMPLETIONS:%=share/%))

dist: ## Build a release's archives and .deb into bin/dist (needs Debian, dpkg-dev and zip)
	@MAKEFLAGS= packaging/dist $(BIN)/dist $(PLATFORMS)

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  %-17s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

build: ## Build bin/verbena
	CGO_ENABLED=0 go build $(VCS) -o $(BIN)/verbena ./cmd/verbena

test: ## Run the tests that need only Go
	go test $(TESTFLAGS) ./...

race: ## Run them under the race detector, in random order
	go test -race -shuffle on $(TESTFLAGS) ./...

# The rest has no goroutines of its own, or is slow to build and only joins these.
CONCURRENT := . ./stream ./ring ./bulk ./gpu/... $(addprefix ./internal/,provider/... soft/... conformance udp tcp progress tcpshare secure) \
	$(addprefix ./internal/app/,bench rping serve nvmeof/... transfer/... mesh/agent mesh/muster doctor/peer)

race-short: ## The same for the packages that are concurrent
	go test -race -shuffle on $(TESTFLAGS) $(CONCURRENT)

lint: bin/golangci-lint ## Run golangci-lint, with the rules for imports between layers
	bin/golangci-lint run ./...

lint-scripts: ## Run shellcheck, ruff and mypy
	grep -rlZE '^#!/bin/(ba)?sh' .ci gpu/check packaging | xargs -0 shellcheck
	ruff check --no-cache .
	mypy --strict --ignore-missing-imports --cache-dir /dev/null gpu/check \
		native/python/verbena native/python/*.py examples/checkpoint benchmarks/arrays

bin/golangci-lint: tools/go.mod tools/go.sum
	go build -C tools -o ../$@ github.com/golangci/golangci-lint/v2/cmd/golangci-lint
	@touch $@

vet: ## Build and vet for Linux (amd64 and arm64), Windows and macOS
	@for platform in $(filter-out darwin/amd64,$(PLATFORMS)); do \
		echo "vet $$platform"; \
		export CGO_ENABLED=0 GOOS=$${platform%/*} GOARCH=$${platform#*/}; \
		go build ./...; \
		go vet -tags $(ALL_TAGS) ./...; \
	done
	go vet -tags native ./native/...
	go vet -tags manpages ./cmd/verbena
	go vet -tags noverbs . ./internal/provider/...

abi: ## Check the generated C structures against the installed headers (needs gcc)
	cd internal/provider/ibv/abi && go run ./gen -check

static: ## Build bin/verbena-static, which has no verbs provider and needs no libc
	CGO_ENABLED=0 go build $(VCS) -tags noverbs -o $(BIN)/verbena-static ./cmd/verbena

fuzz: ## Run every fuzz target for FUZZTIME (100000x)
	@go test -list '^Fuzz' ./... | \
	awk '/^Fuzz/ { names[n++] = $$1; next } /^ok/ { while (n) print $$2, names[--n]; next } \
		!/^\?/ { print > "/dev/stderr" }' | \
	while read -r package name; do \
		echo "fuzz $$package $$name"; \
		go test -run '^$$' -fuzz "^$$name\$$" -fuzztime $(FUZZTIME) "$$package"; \
	done

interop: ## Test against Linux's RDMA stack in QEMU guests (needs root on Debian 12)
	@$(call LAB_TEST,interop,20m)

interop-full: ## The same, with the slow tests tagged interop_full
	@$(call LAB_TEST,$(ALL_TAGS),90m)

soak: ## Test survival of faults at length, and scale (needs root and 4 GiB of memory)
	@go test -C soak -v -tags $(ALL_TAGS) -timeout 40m $(TESTFLAGS)

soak-short: ## Test survival of each fault briefly (needs root)
	@go test -C soak -v -tags interop -short -timeout 15m $(TESTFLAGS)

ROUNDS ?= 5

# Run in the package's folder, go test shows output as it comes.
bench: ## Compare speed with the peers and the ceiling (needs root; ROWS=regexp ROUNDS=5 BASE=revision)
	@go test -C benchmarks -tags interop -timeout 2h -rounds $(ROUNDS) -rows '$(value ROWS)' -base '$(BASE)' \
		-save '$(CURDIR)/bin/bench.json' $(TESTFLAGS)
