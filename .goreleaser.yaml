version: 2
project_name: sluice

before:
  hooks:
    - scripts/write-completions .tools/completions

builds:
  - main: ./cmd/sluice
    env: [CGO_ENABLED=0]
    goos: [linux, darwin]
    goarch: [amd64, arm64]
    flags: [-trimpath]
    ldflags: ["-s -w -X main.stampedVersion=v{{ .Version }}"]
    mod_timestamp: "{{ .CommitTimestamp }}"

archives:
  - formats: [tar.gz]
    files:
      - LICENSE
      - README.md
      - CHANGELOG.md
      - docs
      - schema/sluice.schema.json
      - deploy/systemd/sluice.service
      - {src: .tools/completions/*, dst: completions}

checksum:
  name_template: checksums.txt

release:
  draft: true
