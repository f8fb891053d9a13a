# `./...` skips testdata and dot-folders, so their Go packages are named too.
PACKAGES = ./... $(sort $(dir $(wildcard ./testdata/*/*.go ./.ci/*/*.go)))
PREFIX ?= $(HOME)/.local

.PHONY: build install demo test lint bench dist docs catalog

build:
	CGO_ENABLED=0 go build -trimpath -tags urfave_cli_no_docs -o bin/gpuenv .

install: build
	mkdir -p "$(PREFIX)/bin"
	install bin/gpuenv "$(PREFIX)/bin/gpuenv"

demo: build
	testdata/demo/run.sh "$(CURDIR)/bin/gpuenv"

# The end-to-end tests build the binary themselves, which the test cache cannot see.
test:
	go test -count=1 $(TESTFLAGS) $(PACKAGES)

lint:
	@unformatted=$$(gofmt -l . .ci); test -z "$$unformatted" || { echo "run gofmt on:" $$unformatted; exit 1; }
	go vet $(PACKAGES)
	GOOS=darwin GOARCH=arm64 go vet .
	GOARCH=arm64 go vet .
	go tool staticcheck $(PACKAGES)

bench: build
	go run ./testdata/bench

dist:
	go run ./.ci/dist

docs:
	UPDATE=1 go test -count=1 ./cli -run Manual

catalog:
	@test -n "$(INDEX)" || { echo "name the folder or URL that holds cuda/redist: make catalog INDEX=..."; exit 2; }
	go run ./activate/internal/index/generate "$(INDEX)" resolver/catalog/data
