# `./...` skips testdata and dot-folders, so their Go packages are named too.
PACKAGES = ./... $(sort $(dir $(wildcard ./testdata/*/*.go ./.ci/*/*.go)))
PREFIX ?= $(HOME)/.local
PYTHON ?= python3
FUZZTIME ?= 2s

# .ci/run installs ruff and mypy in this folder. Without it, those on PATH serve.
LINTERS = PATH="$(or $(XDG_CACHE_HOME),$(HOME)/.cache)/gpuenv-ci/linters/bin:$$PATH"
PYTHON_SOURCE = $(shell find * .ci -name '*.py' ! -name 'test_*' ! -name conftest.py ! -path '*/.*/*' ! -path 'dist/*')

.PHONY: build install demo test promises fuzz test-real test-install test-answers test-attach test-gpu lint bench dist docs catalog wheels files conda-catalog host-packages statuses facts brings

build:
	CGO_ENABLED=0 go build -trimpath -tags urfave_cli_no_docs -o bin/gpuenv .

install: build
	mkdir -p "$(PREFIX)/bin"
	install bin/gpuenv "$(PREFIX)/bin/gpuenv"

demo: build
	testdata/demo/run.sh "$(CURDIR)/bin/gpuenv"

# The end-to-end tests build the binary themselves, which the test cache cannot see.
# One of them runs pytest on the Python package.
test:
	@command -v pytest >/dev/null || echo "pytest is not installed, so the tests of the Python package are skipped"
	go test -count=1 $(TESTFLAGS) $(PACKAGES)

# `make test` runs these too, but skips them where the git history or a Go module is missing.
promises:
	GPUENV_TEST_PROMISES=1 go test -count=1 $(TESTFLAGS) ./testdata/e2e -run '^TestPromise'

# FUZZTIME is the time for each target, and FUZZ is a pattern that picks some by name.
fuzz:
	.ci/fuzz "$(FUZZTIME)" "$(FUZZ)"

# STACKS names some of those in testdata/e2e/stacks_test.go, and INSTALLERS is pip, uv or both.
test-real:
	GPUENV_TEST_STACKS="$(or $(STACKS),all)" GPUENV_TEST_INSTALLERS="$(or $(INSTALLERS),uv pip)" \
		go test -count=1 -v -timeout 0 ./testdata/e2e -run '^TestRealStacks$$'

# PROJECTS names some of those in testdata/e2e/install_real_test.go.
test-install:
	GPUENV_TEST_PROJECTS="$(or $(PROJECTS),all)" go test -count=1 -v -timeout 0 ./testdata/e2e -run '^TestRealInstall$$'

# It asks the package index that uv is set up with, for metadata only.
test-answers:
	GPUENV_TEST_ANSWERS=1 go test -count=1 -v -timeout 0 ./testdata/e2e -run '^TestRealAnswers$$'

test-attach:
	GPUENV_TEST_ATTACH="$(or $(STACKS),all)" go test -count=1 -v -timeout 0 ./testdata/e2e -run '^TestRealAttach$$'

# A GPU machine may have no Go, so a binary that is there is used as it is.
test-gpu:
	@test -x bin/gpuenv || $(MAKE) build
	testdata/gpu/run.sh $(if $(filter cpu,$(DEVICE)),--cpu) bin/gpuenv "$(PYTHON)"

lint:
	@unformatted=$$(gofmt -l . .ci); test -z "$$unformatted" || { echo "run gofmt on:" $$unformatted; exit 1; }
	go vet $(PACKAGES)
	GOOS=darwin GOARCH=arm64 go vet .
	GOARCH=arm64 go vet .
	go tool staticcheck $(PACKAGES)
	@$(LINTERS); command -v ruff >/dev/null && command -v mypy >/dev/null || { echo "install ruff and mypy with pip or uv, or run .ci/run"; exit 2; }
	$(LINTERS) ruff check --no-cache .
	$(LINTERS) ruff format --no-cache --check .
	$(LINTERS) mypy --strict --cache-dir=/dev/null $(PYTHON_SOURCE)

bench: build
	go run ./testdata/bench

dist:
	go run ./.ci/dist

docs:
	UPDATE=1 go test -count=1 ./cli -run Manual

catalog:
	@test -n "$(INDEX)" || { echo "name the folder or URL that holds cuda/redist: make catalog INDEX=..."; exit 2; }
	go run ./activate/internal/index/generate "$(INDEX)" resolver/catalog/data

# It asks the package index that pip and uv are set up with.
wheels:
	go run ./activate/internal/wheeltable resolver/catalog/data/wheels.tsv

# It needs pip and micromamba.
files:
	go run ./activate/internal/filetable resolver/nvidia/data/files.tsv

conda-catalog:
	go run ./activate/internal/condatable resolver/catalog/data/conda.tsv

# It needs micromamba.
host-packages:
	go run ./activate/internal/hostpackages resolver/perhost/data

# It needs pip, python3 and micromamba.
statuses:
	go run ./activate/internal/statustable activate/doctor/data/statuses.tsv

facts:
	go run ./activate/internal/facts resolver/frameworks/data/measured $(ENVS)

brings:
	go run ./activate/internal/brings resolver/frameworks/data/measured/brings.tsv
