GO ?= go
GOLANGCI_LINT_VERSION := 2.12.2
FUZZTIME ?= 30s
BENCH ?= .
PYTHON ?= python3
VENV ?= .venv

# The same paths in every build, so that tests and the wheel share the build cache.
export GOFLAGS := $(GOFLAGS) -trimpath

.PHONY: build wheel test test-go test-python test-install lint fuzz bench bench-python

build:
	CGO_ENABLED=0 $(GO) build -trimpath -o bin/tollhouse ./cmd/tollhouse

# GOOS and GOARCH choose the platform.
wheel: $(VENV)/installed
	$(VENV)/bin/python -m pip wheel -q --no-deps -w dist .

test: test-go test-python

test-go:
	$(GO) test ./...
	$(GO) test -tags purego ./internal/detect/model
	cd adapter/eino && $(GO) test ./...

test-python: $(VENV)/installed
	$(VENV)/bin/python -m pytest -q

# Every way to install the package. make test tries only the wheel.
test-install: $(VENV)/installed
	TOLLHOUSE_TEST_INSTALLS=all $(VENV)/bin/python -m pytest -q python/tests/test_install.py

$(VENV)/installed: python/requirements-dev.txt
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/python -m pip install -q --disable-pip-version-check -r $<
	touch $@

# Go fuzzes one target at a time. Its list names a package after its targets.
# Minimising is bounded, or it would use up a short run.
fuzz:
	@list=$$($(GO) test -list '^Fuzz' ./...) || { echo "$$list"; exit 1; }; \
	echo "$$list" | awk '/^Fuzz/ { t[n++] = $$1 } /^ok/ { for (i = 0; i < n; i++) print $$2, t[i]; n = 0 }' | \
	while read -r pkg target; do \
		echo "fuzz $$pkg $$target"; \
		$(GO) test -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 100x $$pkg </dev/null || exit 1; \
	done

bench:
	$(GO) test -p 1 -run '^$$' -bench '$(BENCH)' -benchmem ./...

bench-python: build
	TOLLHOUSE_BINARY=bin/tollhouse PYTHONPATH=python $(PYTHON) bench/python_overhead.py

# Only version 2 has the fmt command, and some builds of it print no version.
PINNED_LINT := .tools/golangci-lint-$(GOLANGCI_LINT_VERSION)/bin/golangci-lint
GOLANGCI_LINT := $(or $(shell golangci-lint fmt --help >/dev/null 2>&1 && command -v golangci-lint),$(PINNED_LINT))

lint: $(filter $(PINNED_LINT),$(GOLANGCI_LINT)) $(VENV)/installed
	"$(GOLANGCI_LINT)" run --allow-parallel-runners ./...
	cd adapter/eino && "$(abspath $(GOLANGCI_LINT))" run --allow-parallel-runners ./...
	$(VENV)/bin/ruff check .
	$(VENV)/bin/mypy --strict python/tollhouse

# conda-forge's build takes seconds to install, and compiling takes minutes.
$(PINNED_LINT):
	{ command -v micromamba >/dev/null && \
		micromamba create -q -y -p "$(CURDIR)/$(@D:/bin=)" -c conda-forge golangci-lint=$(GOLANGCI_LINT_VERSION); } || \
		GOBIN="$(CURDIR)/$(@D)" $(GO) install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$(GOLANGCI_LINT_VERSION)
