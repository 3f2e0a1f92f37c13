version: "2"

run:
  tests: true

linters:
  default: standard
  enable:
    - errorlint
    - gocritic
    - lll
    - misspell # with no locale, it leaves both UK and US spellings alone
    - nilerr
    - revive
    - unconvert
    - unparam
  settings:
    lll:
      line-length: 120
    misspell:
      ignore-rules:
        - noteable # a field of GitLab's

formatters:
  enable:
    - goimports
  settings:
    goimports:
      local-prefixes:
        - github.com/rbisect/rbisect

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
