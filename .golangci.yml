version: "2"

linters:
  default: standard
  enable:
    - copyloopvar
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
