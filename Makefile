IMAGE ?= proconsul:$(shell sed -n 's/^appVersion: //p' charts/proconsul/Chart.yaml)

.PHONY: help demo demo-down test unit bench soak lint crds image

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "make %-10s %s\n", $$1, $$2 }' Makefile

demo: ## Start a cluster, and watch a pod register, fail and get replaced
	@hack/demo

demo-down: ## Remove the demo's cluster
	@CLUSTER=$${CLUSTER:-demo} hack/cluster down

test: ## Run all tests. Takes SUITE=lib|chart|faults|e2e, FILTER=name and KEEP_CLUSTER=1
	@hack/test '$(SUITE)' $(FILTER)

unit: ## Run the tests that need neither Consul nor a cluster. Takes FILTER=name
	cargo test --locked --lib -- --skip integration $(FILTER)

bench: ## Measure the controller against its targets. Takes ROWS=a,b, PODS=5000, CONTROLLER_BINARY=file and RELEASED_BINARY=file
	@hack/bench measure --pods '$(or $(PODS),5000)' $(if $(ROWS),--rows '$(ROWS)')

soak: ## Look for leaks under pod churn, timeouts and cut streams. Takes MINUTES=15 and CONTROLLER_BINARY=file
	@hack/bench soak --minutes '$(or $(MINUTES),15)'

lint: ## Check the Rust code, the chart, the scripts and the workflows
	@hack/lint

# By way of a variable, so that a failed build leaves the files as they were.
crds: ## Generate the CRDs from the Rust types
	@mkdir -p crds charts/proconsul/crds
	crds=$$(cargo run --locked -q -- crds) && printf '%s\n' "$$crds" >crds/proconsul.yaml
	cp crds/proconsul.yaml charts/proconsul/crds/proconsul.yaml

image: ## Build the controller's image. Takes IMAGE=name:tag, and BINARY=file to pack a static binary of your own
	@hack/build-image '$(IMAGE)' $(BINARY)
