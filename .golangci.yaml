version: "2"

linters:
  default: standard
  enable:
    - asasalint
    - bidichk
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errchkjson
    - errname
    - errorlint
    - exhaustive
    - exptostd
    - fatcontext
    - forbidigo
    - gocheckcompilerdirectives
    - gocognit
    - gocritic
    - gosec
    - intrange
    - loggercheck
    - makezero
    - mirror
    - misspell
    - modernize
    - nakedret
    - nilerr
    - nilnesserr
    - noctx
    - nolintlint
    - nosprintfhostport
    - predeclared
    - reassign
    - revive
    - testifylint
    - thelper
    - unconvert
    - unparam
    - usestdlibvars
    - usetesting
    - wastedassign
  settings:
    depguard:
      rules:
        product:
          files: ["**/cmd/**", "**/pkg/**", "!$test"]
          deny:
            - pkg: github.com/warren-operator/warren/e2e
              desc: simulators and the test fleet never link into warren
            - pkg: k8s.io/client-go/util/retry
              desc: it returns nil for an attempt that ran out of time; use pkg/internal/retry
        black-box:
          files: ["**/e2e/**"]
          deny:
            - pkg: github.com/warren-operator/warren/pkg/cli
              desc: black-box tests run the real binary
    exhaustive:
      default-signifies-exhaustive: true
    forbidigo:
      analyze-types: true
      forbid:
        - pattern: ^time\.Sleep$
          msg: wait on a condition, a timer or a context
    gocognit:
      min-complexity: 25
    gosec:
      excludes:
        - G101 # Takes the names of Secret keys for credentials.
        - G104 # errcheck reports these.
    nolintlint:
      require-explanation: true
      require-specific: true
    thelper:
      test:
        begin: false
  exclusions:
    generated: strict
    presets:
      - std-error-handling
    rules:
      # The test fleet starts programs and reads files at paths of its own making.
      - path: (^e2e/|_test\.go$)
        linters: [gosec]
        text: ^G(204|304|404|70[2-5])

formatters:
  enable:
    - gofumpt
    - goimports
  settings:
    goimports:
      local-prefixes:
        - github.com/warren-operator/warren

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
