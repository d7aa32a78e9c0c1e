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
    # Imports run downward, with a rule for each level: see docs/design.md.
    depguard:
      rules:
        base:
          list-mode: lax
          files:
            - "${config-path}/internal/base/**"
            - "!$test"
          allow:
            - github.com/braidlog/braid/internal/base/
          deny:
            - pkg: github.com/braidlog/braid
              desc: the base knows nothing of a store
        log:
          list-mode: lax
          files:
            - "${config-path}/commitlog/**"
            - "${config-path}/checkpoint/**"
            - "${config-path}/internal/wire/**"
            - "${config-path}/internal/limits/**"
            - "!$test"
          allow:
            - github.com/braidlog/braid/internal/base/
            - github.com/braidlog/braid/commitlog$
          deny:
            - pkg: github.com/braidlog/braid
              desc: the log imports only the base
        each-view:
          list-mode: lax
          files:
            - "${config-path}/consumequeue/**"
            - "${config-path}/indexfile/**"
            - "${config-path}/timeindex/**"
            - "${config-path}/compaction/**"
            - "${config-path}/internal/view/**"
            - "!${config-path}/internal/view/viewset/**"
            - "!${config-path}/internal/view/viewtest/**"
            - "!$test"
          allow:
            - github.com/braidlog/braid/internal/base/
            - github.com/braidlog/braid/commitlog$
            - github.com/braidlog/braid/checkpoint$
            - github.com/braidlog/braid/internal/wire$
            - github.com/braidlog/braid/internal/limits$
            - github.com/braidlog/braid/internal/view$
            - github.com/braidlog/braid/internal/view/deadletter$
            - github.com/braidlog/braid/internal/view/queuetable$
          deny:
            - pkg: github.com/braidlog/braid
              desc: a view imports no other view, and nothing above the log
        viewset:
          list-mode: lax
          files:
            - "${config-path}/internal/view/viewset/**"
            - "!$test"
          allow:
            - github.com/braidlog/braid/internal/base/
            - github.com/braidlog/braid/commitlog$
            - github.com/braidlog/braid/checkpoint$
            - github.com/braidlog/braid/internal/wire$
            - github.com/braidlog/braid/internal/limits$
            - github.com/braidlog/braid/internal/view
            - github.com/braidlog/braid/consumequeue$
            - github.com/braidlog/braid/indexfile$
            - github.com/braidlog/braid/timeindex$
            - github.com/braidlog/braid/compaction$
          deny:
            - pkg: github.com/braidlog/braid
              desc: the views do not know the engine
        engine:
          list-mode: lax
          files:
            - "${config-path}/internal/engine/**"
            - "!$test"
          allow:
            - github.com/braidlog/braid/internal/base/
            - github.com/braidlog/braid/commitlog$
            - github.com/braidlog/braid/checkpoint$
            - github.com/braidlog/braid/internal/wire$
            - github.com/braidlog/braid/internal/limits$
            - github.com/braidlog/braid/internal/view
            - github.com/braidlog/braid/consumequeue$
            - github.com/braidlog/braid/indexfile$
            - github.com/braidlog/braid/timeindex$
            - github.com/braidlog/braid/compaction$
            - github.com/braidlog/braid/internal/engine
          deny:
            - pkg: github.com/braidlog/braid
              desc: the engine imports only the views and the log
        maintenance:
          list-mode: lax
          files:
            - "${config-path}/internal/maintenance/**"
            - "${config-path}/*.go"
            - "!$test"
          allow:
            - github.com/braidlog/braid/internal/base/
            - github.com/braidlog/braid/commitlog$
            - github.com/braidlog/braid/checkpoint$
            - github.com/braidlog/braid/internal/wire$
            - github.com/braidlog/braid/internal/limits$
            - github.com/braidlog/braid/internal/view
            - github.com/braidlog/braid/consumequeue$
            - github.com/braidlog/braid/indexfile$
            - github.com/braidlog/braid/timeindex$
            - github.com/braidlog/braid/compaction$
            - github.com/braidlog/braid/internal/engine
            - github.com/braidlog/braid/internal/maintenance/
          deny:
            - pkg: github.com/braidlog/braid
              desc: the API and maintenance know neither clusters nor the command
        optional-packages:
          list-mode: lax
          files:
            - "${config-path}/admin/**"
            - "${config-path}/cluster/**"
            - "${config-path}/metrics/**"
            - "${config-path}/s3backup/**"
            - "${config-path}/internal/admin/**"
            - "${config-path}/internal/cluster/**"
            - "${config-path}/internal/refmodel/**"
            - "!$test"
          allow:
            - github.com/braidlog/braid/internal/base/
            - github.com/braidlog/braid/commitlog$
            - github.com/braidlog/braid/checkpoint$
            - github.com/braidlog/braid/internal/wire$
            - github.com/braidlog/braid/internal/limits$
            - github.com/braidlog/braid/internal/view
            - github.com/braidlog/braid/consumequeue$
            - github.com/braidlog/braid/indexfile$
            - github.com/braidlog/braid/timeindex$
            - github.com/braidlog/braid/compaction$
            - github.com/braidlog/braid/internal/engine
            - github.com/braidlog/braid/internal/maintenance/
            - github.com/braidlog/braid$
            - github.com/braidlog/braid/internal/admin/
            - github.com/braidlog/braid/internal/cluster/
          deny:
            - pkg: github.com/braidlog/braid
              desc: these import only the API and what lies below it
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
            - github.com/braidlog/braid/s3backup$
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
        optional-modules:
          list-mode: lax
          files:
            - "$all"
            - "!${config-path}/admin/**"
            - "!${config-path}/bench/**"
            - "!${config-path}/cluster/**"
            - "!${config-path}/cmd/**"
            - "!${config-path}/examples/**"
            - "!${config-path}/metrics/**"
            - "!${config-path}/internal/cluster/**"
            - "!$test"
          deny:
            - pkg: go.etcd.io/raft
              desc: only those who use it link it
            - pkg: github.com/prometheus
              desc: only those who use it link it
            - pkg: github.com/urfave/cli
              desc: only those who use it link it
        bucket-modules:
          list-mode: lax
          files:
            - "$all"
            - "!${config-path}/s3backup/**"
            - "!$test"
          deny:
            - pkg: github.com/aws
              desc: only those who import s3backup link it
            - pkg: filippo.io/age
              desc: only those who import s3backup link it
        testkit:
          list-mode: lax
          files:
            - "$all"
            - "!${config-path}/bench/**"
            - "!${config-path}/internal/testkit/**"
            - "!${config-path}/internal/view/viewtest/**"
            - "!$test"
          deny:
            - pkg: github.com/braidlog/braid/internal/testkit/
              desc: it is for tests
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
