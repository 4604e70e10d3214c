version: "2"

run:
  build-tags: [interop, interop_full, manpages, native]
  allow-serial-runners: true

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

formatters:
  enable: [gofumpt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/verbena-rdma/verbena]

linters:
  default: standard
  enable:
    - bidichk
    - copyloopvar
    - depguard
    - durationcheck
    - errname
    - errorlint
    - gocheckcompilerdirectives
    - gocritic
    - intrange
    - misspell
    - nilnesserr
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
    - wastedassign

  exclusions:
    presets: [std-error-handling]
    rules:
      # The tools whose subject is a lower layer.
      - { linters: [depguard], path: ^internal/app/nvmeof/, text: "/internal/(provider(/(auto|ibv|soft))?|roce/work)'" }
      - { linters: [depguard], path: ^internal/app/metrics/, text: "/internal/provider/soft'" }
      - { linters: [depguard], path: ^internal/app/lab/, text: "/internal/roce/sim/fabric'" }
      - { linters: [depguard], path: ^internal/app/doctor/, text: "/internal/udp'" }

  settings:
    nolintlint:
      require-explanation: true
      require-specific: true

    revive:
      enable-default-rules: true
      rules:
        - { name: empty-block, disabled: true } # polling loops have no body

    # Imports point one way: cmd -> app -> public packages -> provider -> soft -> protocols, sockets.
    # Tests may reach across layers. An entry is a prefix, unless it ends in $.
    depguard:
      rules:
        protocol:
          list-mode: lax
          files: ["**/internal/{roce,iwarp,sgl}/**", "!$test"]
          allow:
            - net/netip$
            - sync/atomic$
            - github.com/verbena-rdma/verbena/internal/roce
            - github.com/verbena-rdma/verbena/internal/crc
            - github.com/verbena-rdma/verbena/internal/dma
            - github.com/verbena-rdma/verbena/internal/fifo
            - github.com/verbena-rdma/verbena/internal/mono
            - github.com/verbena-rdma/verbena/internal/sgl
          deny:
            - { pkg: net, desc: the protocol has no sockets }
            - { pkg: golang.org/x/net, desc: the protocol has no sockets }
            - { pkg: os, desc: the protocol does no I/O }
            - { pkg: syscall, desc: the protocol does no I/O }
            - { pkg: golang.org/x/sys, desc: the protocol does no I/O }
            - { pkg: sync, desc: the protocol has no locks or goroutines }
            - { pkg: golang.org/x/sync, desc: the protocol has no locks or goroutines }
            - { pkg: github.com/verbena-rdma/verbena, desc: the protocol is the lowest layer }

        foundations:
          list-mode: strict
          files: ["**/internal/{udp,tcp,secure,crc,dma,fifo,memlimit,mono,progress}/**", "!**/securetest/**", "!$test"]
          allow:
            - $gostd
            - golang.org/x/
            - github.com/verbena-rdma/verbena/internal/crc
            - github.com/verbena-rdma/verbena/internal/dma
            - github.com/verbena-rdma/verbena/internal/mono
            - github.com/verbena-rdma/verbena/internal/udp$

        host:
          list-mode: strict
          files: ["**/internal/host/**", "!$test"]
          allow: [$gostd, golang.org/x/sys, github.com/verbena-rdma/verbena/internal/host$]

        providers:
          list-mode: strict
          files: ["**/internal/provider/**", "!$test"]
          allow:
            - github.com/verbena-rdma/verbena/internal/soft
            - $gostd
            - golang.org/x/
            - github.com/ebitengine/purego
            - github.com/verbena-rdma/verbena/internal/provider
            - github.com/verbena-rdma/verbena/internal/roce
            - github.com/verbena-rdma/verbena/internal/udp
            - github.com/verbena-rdma/verbena/internal/tcp # and tcpshare
            - github.com/verbena-rdma/verbena/internal/host$
            - github.com/verbena-rdma/verbena/internal/dma
            - github.com/verbena-rdma/verbena/internal/fifo
            - github.com/verbena-rdma/verbena/internal/mono
            - github.com/verbena-rdma/verbena/internal/progress

        # Within it: connect -> device -> roceudp -> shard <- iwarptcp. The compiler refuses the other way.
        software-device:
          list-mode: strict
          files: ["**/internal/soft/**", "!$test"]
          allow:
            - $gostd
            - github.com/verbena-rdma/verbena/internal/soft
            - github.com/verbena-rdma/verbena/internal/provider$ # the errors, requests and counters
            - github.com/verbena-rdma/verbena/internal/iwarp
            - github.com/verbena-rdma/verbena/internal/secure
            - github.com/verbena-rdma/verbena/internal/tcp # and tcpshare
            - github.com/verbena-rdma/verbena/internal/roce
            - github.com/verbena-rdma/verbena/internal/udp
            - github.com/verbena-rdma/verbena/internal/dma
            - github.com/verbena-rdma/verbena/internal/fifo
            - github.com/verbena-rdma/verbena/internal/mono
            - github.com/verbena-rdma/verbena/internal/progress

        shard:
          list-mode: lax
          files: ["**/internal/soft/shard/**", "!$test"]
          allow: [github.com/verbena-rdma/verbena/internal/roce/work$]
          deny:
            - { pkg: github.com/verbena-rdma/verbena/internal/roce, desc: a shard knows no protocol }
            - { pkg: github.com/verbena-rdma/verbena/internal/udp, desc: a transport has the sockets }
            - { pkg: github.com/verbena-rdma/verbena/internal/iwarp, desc: a shard knows no protocol }
            - { pkg: github.com/verbena-rdma/verbena/internal/tcp, desc: a transport has the sockets }

        root-package:
          list-mode: strict
          files: ["${config-path}/*.go", "!$test"]
          allow:
            - $gostd
            - golang.org/x/
            - github.com/ebitengine/purego
            - github.com/verbena-rdma/verbena/internal/provider
            - github.com/verbena-rdma/verbena/internal/hostport
            - github.com/verbena-rdma/verbena/internal/secure
            - github.com/verbena-rdma/verbena/internal/roce/work$ # the provider contract's requests and completions
            - github.com/verbena-rdma/verbena/internal/host$
            - github.com/verbena-rdma/verbena/internal/dma
            - github.com/verbena-rdma/verbena/internal/fifo
            - github.com/verbena-rdma/verbena/internal/memlimit
            - github.com/verbena-rdma/verbena/internal/mono
            - github.com/verbena-rdma/verbena/internal/progress

        stream-and-ring:
          list-mode: lax
          files: ["${config-path}/stream/**", "${config-path}/ring/**", "!$test"]
          allow: [github.com/verbena-rdma/verbena/internal/progress$, github.com/verbena-rdma/verbena/internal/memlimit$]
          deny:
            - { pkg: github.com/verbena-rdma/verbena/internal, desc: move data through the public API }

        bulk:
          list-mode: lax
          files: ["${config-path}/bulk/**", "!$test"]
          allow:
            - github.com/verbena-rdma/verbena/internal/bulkport$
            - github.com/verbena-rdma/verbena/internal/fifo$
            - github.com/verbena-rdma/verbena/internal/hostport$
            - github.com/verbena-rdma/verbena/internal/progress$
          deny:
            - { pkg: github.com/verbena-rdma/verbena/internal, desc: move data through the public API }

        built-on-root-package:
          list-mode: lax
          files:
            - ${config-path}/gpu/**
            - ${config-path}/examples/**
            - "!$test"
          deny:
            - { pkg: github.com/verbena-rdma/verbena/internal, desc: use the public API }

        tools:
          list-mode: lax
          files: ["**/internal/app/**", "${config-path}/cmd/**", "!$test"]
          deny:
            - { pkg: github.com/verbena-rdma/verbena/internal/provider, desc: tools move data through the public API }
            - { pkg: github.com/verbena-rdma/verbena/internal/roce, desc: tools move data through the public API }
            - { pkg: github.com/verbena-rdma/verbena/internal/iwarp, desc: tools move data through the public API }
            - { pkg: github.com/verbena-rdma/verbena/internal/soft, desc: tools move data through the public API }
            - { pkg: github.com/verbena-rdma/verbena/internal/udp, desc: tools move data through the public API }
            - { pkg: github.com/verbena-rdma/verbena/internal/testlab, desc: the lab is for tests }
