.DEFAULT_GOAL := help
.DELETE_ON_ERROR:
MAKEFLAGS += --warn-undefined-variables

KEEP ?=

GOLANGCI_LINT_VERSION := v2.12.2
PINNED_GOLANGCI_LINT := bin/golangci-lint-$(GOLANGCI_LINT_VERSION)/golangci-lint
GOLANGCI_LINT ?= $(or $(shell command -v golangci-lint),$(PINNED_GOLANGCI_LINT))

# The race detector needs cgo. Go turns cgo off where it finds no C compiler.
RACE ?= $(if $(filter 1,$(shell go env CGO_ENABLED)),-race)

.PHONY: help
help: ## List these targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "  make %-14s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

.PHONY: build
build: ## Build bin/warren
	go build -o bin/warren ./cmd/warren

.PHONY: demo
demo: ## Run a hub and three spokes on this machine; KEEP=1 leaves them running
	@echo "Building the demo (minutes the first time, then seconds)"
	@go build -o bin/demo ./e2e/demo
	@bin/demo $(if $(filter-out 0,$(KEEP)),--keep)

.PHONY: test
test: test-unit test-fleet ## Run all tests

.PHONY: test-unit
test-unit: control-plane ## Run the tests of single packages
	go test $(RACE) -shuffle=on $$(go list ./... | grep -v '/e2e$$')

# Go's test cache cannot see the sources of the binary under test, hence -count.
.PHONY: test-fleet
test-fleet: control-plane ## Run the real binary against real API servers
	go test -count=1 -timeout=20m ./e2e

.PHONY: control-plane
control-plane: ## Find or get etcd and kube-apiserver
	@go run ./e2e/internal/programs/fetch

.PHONY: lint
lint: $(filter $(PINNED_GOLANGCI_LINT),$(GOLANGCI_LINT)) ## Lint all code and check that generated files are current
	go vet ./...
	$(GOLANGCI_LINT) run ./...
	hack/verify-generated.sh

.PHONY: generate
generate: ## Regenerate CRDs and deep-copy code
	hack/generate.sh

$(PINNED_GOLANGCI_LINT):
	GOBIN="$(abspath $(@D))" go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_LINT_VERSION)
