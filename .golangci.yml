version: "2"

linters:
  default: standard
  enable:
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - forbidigo
    - funlen
    - gocritic
    - misspell
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usetesting
  settings:
    # Imports run one way: see the table in docs/design.md. The compiler refuses the rest, as cycles.
    depguard:
      rules:
        log:
          list-mode: lax
          files:
            - "${config-path}/commitlog/*.go"
            - "${config-path}/checkpoint/*.go"
            - "${config-path}/internal/base/vfs/*.go"
            - "!$test"
          allow:
            - github.com/braidlog/braid/commitlog$
            - github.com/braidlog/braid/internal/base/errs$
            - github.com/braidlog/braid/internal/base/cpu$
            - github.com/braidlog/braid/internal/base/flight$
            - github.com/braidlog/braid/internal/base/format$
            - github.com/braidlog/braid/internal/base/refs$
            - github.com/braidlog/braid/internal/base/vfs$
          deny:
            - pkg: github.com/braidlog/braid
              desc: the log and the checkpoint know only the seam to the disk
        views:
          list-mode: lax
          files:
            - "${config-path}/consumequeue/*.go"
            - "${config-path}/indexfile/*.go"
            - "${config-path}/timeindex/*.go"
            - "${config-path}/compaction/*.go"
            - "${config-path}/internal/view/settings/*.go"
            - "${config-path}/internal/view/cursors/*.go"
            - "${config-path}/internal/view/pending/*.go"
            - "${config-path}/internal/view/retired/*.go"
            - "${config-path}/internal/view/timeline/*.go"
            - "!$test"
          allow:
            - github.com/braidlog/braid/checkpoint$
            - github.com/braidlog/braid/commitlog$
            - github.com/braidlog/braid/internal/base/errs$
            - github.com/braidlog/braid/internal/base/cpu$
            - github.com/braidlog/braid/internal/view/deadletter$
            - github.com/braidlog/braid/internal/limits$
            - github.com/braidlog/braid/internal/view$
            - github.com/braidlog/braid/internal/wire$
          deny:
            - pkg: github.com/braidlog/braid
              desc: a view imports no other view, and never holds the store
        examples:
          list-mode: lax
          files:
            - "${config-path}/examples/**"
            - "!$test"
          allow:
            - github.com/braidlog/braid$
            - github.com/braidlog/braid/admin$
            - github.com/braidlog/braid/cluster$
            - github.com/braidlog/braid/examples/
            - github.com/braidlog/braid/metrics$
          deny:
            - pkg: github.com/braidlog/braid
              desc: an example uses only the public API
        decisions:
          list-mode: lax
          files:
            - "${config-path}/internal/engine/command/*.go"
            - "!$test"
          deny:
            - pkg: github.com/braidlog/braid/internal/engine/query
              desc: a decision depends on the log's logical state alone
            - pkg: github.com/braidlog/braid/internal/base/vfs
              desc: a decision depends on the log's logical state alone
            - pkg: math/rand
              desc: a decision depends on the log's logical state alone
            - pkg: os$
              desc: a decision depends on the log's logical state alone
        optional:
          list-mode: lax
          files:
            - "$all"
            - "!$test"
            - "!${config-path}/admin/**"
            - "!${config-path}/bench/**"
            - "!${config-path}/cluster/**"
            - "!${config-path}/cmd/**"
            - "!${config-path}/examples/**"
            - "!${config-path}/metrics/**"
            - "!${config-path}/internal/cluster/raftlog/**"
            - "!${config-path}/internal/cluster/replica/**"
          deny:
            - pkg: go.etcd.io/raft
              desc: only those who use it link it
            - pkg: github.com/braidlog/braid/internal/cluster/transport
              desc: only those who use it link it
            - pkg: github.com/braidlog/braid/internal/cluster/raftlog
              desc: only those who use it link it
            - pkg: github.com/braidlog/braid/internal/admin/socket
              desc: only those who use it link it
            - pkg: github.com/prometheus
              desc: only those who use it link it
            - pkg: github.com/urfave/cli
              desc: only those who use it link it
    forbidigo:
      forbid:
        - pattern: ^(fmt\.Print.*|print|println)$
          msg: a library does not print, and a command prints to the writer that it is given
    funlen:
      lines: 70
      statements: -1
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    rules:
      - path: ^examples/|example.*_test\.go$
        linters: [forbidigo]
      - path: _test\.go$
        linters: [funlen]

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
