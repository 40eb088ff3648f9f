.DEFAULT_GOAL := help
.DELETE_ON_ERROR:
MAKEFLAGS += --warn-undefined-variables

KEEP ?=
OBSERVE ?=
E2E_FLAGS ?=
CHAOS_FLAGS ?=
BENCH_FLAGS ?=
CONFORMANCE_FLAGS ?=
# A run of part of the suite must not replace the report.
CONFORMANCE_REPORT ?= $(if $(CONFORMANCE_FLAGS),dist,docs)/conformance-report.yaml
CONFORMANCE_ARCHIVES = $(addprefix dist/conformance/,echo-v1.5.1.tar echo-v1.6.0-dev.3.tar coredns.tar)

VERSION ?= $(shell sed -n 's/^appVersion: //p' charts/warren/Chart.yaml)
IMAGE ?= localhost/warren
ARCH ?= $(shell go env GOARCH)
IMAGE_ARCHIVE = dist/warren-$(VERSION)-$(ARCH).tar
# The image ships Go's standard library, so it takes a release with the current security fixes, which Go
# downloads. Change the Dockerfile with it. All else uses the installed Go, which tests go.mod's older release.
IMAGE_GO ?= go1.27.3
STAMP = -X github.com/warren-operator/warren/pkg/internal/version.release=$(VERSION)

# To run `make e2e` on a cluster of your own, set these; see docs/development.md.
E2E_KUBECONFIG ?=
E2E_HOST ?=
E2E_LOAD ?=
STANDIN_ARCHIVE = dist/standin-$(ARCH).tar
PAUSE_ARCHIVE = dist/pause-$(ARCH).tar
POD_TESTS = bin/pods.test -test.v -test.timeout=20m -test.parallel=6 $(E2E_FLAGS) -version=$(VERSION) -image=$(IMAGE)

GOLANGCI_LINT_VERSION := v2.12.2
PINNED_GOLANGCI_LINT := bin/golangci-lint-$(GOLANGCI_LINT_VERSION)/golangci-lint
GOLANGCI_LINT ?= $(or $(shell command -v golangci-lint),$(PINNED_GOLANGCI_LINT))
# hack/cloudflared needs Go 1.27, which only a later golangci-lint that was itself built with it can read.
CLOUDFLARED_LINT_VERSION := v2.16.0
CLOUDFLARED_LINT := bin/golangci-lint-$(CLOUDFLARED_LINT_VERSION)/golangci-lint
# A cache shared with another checkout reports its findings under that one's paths.
export GOLANGCI_LINT_CACHE ?= $(CURDIR)/bin/lint-cache

# The race detector needs cgo. Go turns cgo off where it finds no C compiler.
RACE := $(if $(filter 1,$(shell go env CGO_ENABLED)),-race)

# All else is built with the image's settings, so that each Go release compiles the dependencies once.
export CGO_ENABLED := 0
# The tag leaves out gRPC's debug pages. Their templates call methods by name, for which the
# linker would keep every exported method, and the program would be two fifths larger.
TAGS := grpcnotrace
export GOFLAGS := $(strip $(shell go env GOFLAGS) -trimpath -tags=$(TAGS))

.PHONY: help
help: ## List these targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "  make %-18s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

.PHONY: build
build: ## Build bin/warren
	go build -ldflags '$(STAMP)' -o bin/warren ./cmd/warren

# $(call pack,PACKAGE,TAG,ARCHIVE,ENVIRONMENT) builds a static program and makes an image of it.
define pack
$(4) GOOS=linux GOARCH=$(ARCH) go build -ldflags '-s -w $(STAMP)' -o dist/linux-$(ARCH)/ $(1)
go -C hack/image run . -binary '$(CURDIR)/dist/linux-$(ARCH)/$(notdir $(1))' -arch $(ARCH) -tag $(2) -output '$(CURDIR)/$(3)'
endef

.PHONY: image
image: ## Build the image into dist/, with no Docker; takes VERSION, IMAGE and ARCH
	$(call pack,./cmd/warren,$(IMAGE):$(VERSION),$(IMAGE_ARCHIVE),GOTOOLCHAIN=$(IMAGE_GO))

.PHONY: charts
charts: ## Package both charts into dist/; takes VERSION
	helm package charts/warren charts/warren-spoke --destination dist --version $(VERSION:v%=%) --app-version $(VERSION)

.PHONY: demo
demo: ## Run a hub and three spokes on this machine; KEEP=1 leaves them running
	@echo "Building the demo (minutes the first time, then seconds)"
	@go build -o bin/demo ./e2e/demo
	@bin/demo $(if $(filter-out 0,$(KEEP)),--keep) $(if $(filter-out 0,$(OBSERVE)),--observe)

.PHONY: test
test: test-unit test-fleet ## Run all tests

.PHONY: test-unit
test-unit: control-plane ## Run the tests of single packages
	$(if $(RACE),CGO_ENABLED=1) go test $(RACE) -shuffle=on $$(go list ./... | grep -v '/e2e$$')

# Go's test cache cannot see the sources of the binary under test, hence -count.
# That binary has the race detector, and any report from it fails the run.
.PHONY: test-fleet
test-fleet: control-plane ## Run the real binary against real API servers
	$(if $(RACE),WARREN_RACE=1) go test -count=1 -timeout=40m -parallel=4 ./e2e

.PHONY: test-upgrade
test-upgrade: control-plane ## Roll from an earlier commit to the working tree; needs the repository's history
	go test -tags=e2e,$(TAGS) -count=1 -timeout=20m -run '^TestAnUpgrade' ./e2e

.PHONY: test-observability
test-observability: control-plane ## Check the alerts and dashboards against a fleet; needs prometheus and promtool
	promtool check config observability/local/prometheus.yaml
	promtool test rules observability/alerts_test.yaml
	go test -tags=e2e,$(TAGS) -count=1 -run '^TestOnCall' ./e2e

.PHONY: test-charts
test-charts: control-plane ## Lint, render and upgrade the charts; needs Helm 4 and the repository's history
	go test -tags=e2e,$(TAGS) -count=1 ./charts

.PHONY: test-image
test-image: image ## Check the Go release in the image, and that the default cloudflared is the one that the tests run
	go -C hack/image test -tags=e2e,$(TAGS) -count=1 . -archive='$(CURDIR)/$(IMAGE_ARCHIVE)'
	GOTOOLCHAIN=$(IMAGE_GO) go -C hack/cloudflared test -count=1 .

.PHONY: e2e
e2e: test-charts test-image charts control-plane ## Run the chart and the real cloudflared on real pods; needs Linux and root; takes E2E_FLAGS
	$(call pack,./e2e/pods/standin,localhost/standin:e2e,$(STANDIN_ARCHIVE),)
	go test -tags=e2e,$(TAGS) -c -o bin/pods.test ./e2e/pods
ifeq ($(E2E_KUBECONFIG),)
	hack/cloudflared/build.sh $(ARCH) $(IMAGE_GO)
	cp dist/linux-$(ARCH)/standin dist/linux-$(ARCH)/pause
	go -C hack/image run . -binary '$(CURDIR)/dist/linux-$(ARCH)/pause' -dir / -arch $(ARCH) -tag registry.k8s.io/pause:3.10 -output '$(CURDIR)/$(PAUSE_ARCHIVE)'
	go run ./e2e/pods/node $(addprefix -image ,$(IMAGE_ARCHIVE) $(STANDIN_ARCHIVE) $(PAUSE_ARCHIVE) dist/cloudflared/image.tar) -- $(POD_TESTS)
else
	$(if $(E2E_LOAD),$(E2E_LOAD) $(IMAGE_ARCHIVE) && $(E2E_LOAD) $(STANDIN_ARCHIVE))
	E2E_ISOLATED= E2E_KUBECONFIG='$(E2E_KUBECONFIG)' E2E_HOST='$(E2E_HOST)' $(POD_TESTS)
endif

.PHONY: conformance
conformance: image charts ## Run Gateway API's conformance suite on real pods; needs Linux and root
	$(call pack,./e2e/pods/standin,localhost/standin:e2e,$(STANDIN_ARCHIVE),)
	hack/conformance/build.sh $(ARCH)
	go test -tags=e2e,$(TAGS) -c -o bin/gateway.test ./e2e/conformance
	go run ./e2e/pods/node $(addprefix -image ,$(IMAGE_ARCHIVE) $(STANDIN_ARCHIVE) $(CONFORMANCE_ARCHIVES)) -- \
		bin/gateway.test -test.v -test.timeout=30m -version=$(VERSION) -image=$(IMAGE) -report=$(CONFORMANCE_REPORT) -- $(CONFORMANCE_FLAGS)

.PHONY: chaos
chaos: ## Run the fleet through faults; takes CHAOS_FLAGS
	go run ./e2e/chaos $(CHAOS_FLAGS)

.PHONY: bench
bench: ## Measure the fleet; takes BENCH_FLAGS
	go run ./e2e/bench $(BENCH_FLAGS)

.PHONY: control-plane
control-plane: ## Find or get etcd, kube-apiserver and kube-controller-manager
	@go run ./e2e/internal/programs/fetch

.PHONY: lint
lint: $(filter $(PINNED_GOLANGCI_LINT),$(GOLANGCI_LINT)) $(CLOUDFLARED_LINT) ## Lint all code and check that generated files are current
	go vet -tags=e2e,$(TAGS) ./...
	$(GOLANGCI_LINT) run --build-tags=e2e,$(TAGS) ./...
	for module in image dashboards; do \
		(cd hack/$$module && $(if $(findstring /,$(GOLANGCI_LINT)),$(abspath $(GOLANGCI_LINT)),$(GOLANGCI_LINT)) run --build-tags=e2e,$(TAGS) ./...) || exit; \
	done
	cd hack/cloudflared && GOTOOLCHAIN=$(IMAGE_GO) $(abspath $(CLOUDFLARED_LINT)) run ./...
	go test ./hack/layers
	hack/verify-generated.sh

.PHONY: generate
generate: ## Regenerate deep-copy code, CRDs, RBAC, dashboards and docs/reference
	hack/generate.sh

$(PINNED_GOLANGCI_LINT):
	GOBIN="$(abspath $(@D))" go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_LINT_VERSION)

$(CLOUDFLARED_LINT):
	GOTOOLCHAIN=$(IMAGE_GO) GOBIN="$(abspath $(@D))" go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(CLOUDFLARED_LINT_VERSION)
