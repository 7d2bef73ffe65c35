PYTHON ?= python3
PORT ?= 4318
UV := .tools/bin/uv
BIN := .venv/bin
COMPILE := $(UV) pip compile -q --universal --python-version 3.11 --no-header --no-annotate
NODE_SDK := packages/trailbeam-node
SDK_PROJECTS := packages/trailbeam-instrument/pyproject.toml packages/trailbeam-lambda/pyproject.toml
SIDE_ENVS := aiobotocore aioboto3 ministack
MATRIX ?= oldest python3.12 python3.13
NEWEST := 3.14
BENCH ?= sdk steps tags redaction node_sdk timeline server retention problems queues limits traces postgres jaeger
JAEGER := github.com/jaegertracing/jaeger/cmd/jaeger
ARCH ?= x86_64
LAYER ?= dist/trailbeam-layer-$(ARCH).zip
LAYER_PYTHONS ?= 3.11 3.12 3.13 $(NEWEST)

# The programs that each target needs, besides Python. scripts/install-tools installs the missing ones.
TOOLS_test := git openssl node chromium pgbouncer postgres promtool
TOOLS_test-collector := go
TOOLS_test-java := java maven
TOOLS_lint := node
TOOLS_matrix := openssl node
TOOLS_test-newest := openssl node
TOOLS_node-env := node
TOOLS_screenshot := chromium
TOOLS_bench := node postgres $(if $(filter jaeger,$(BENCH)),go)
export PATH := $(CURDIR)/.tools/path:$(PATH)
# Many container images set this. The tests start hundreds of processes, each three times slower without bytecode.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: tools bench screenshot side-envs matrix test-newest layer env node-env lock demo test lint
.PHONY: test-citus test-collector test-java test-kills

env: .venv/.synced

tools:
	@PYTHON="$(PYTHON)" scripts/install-tools $(sort venv $(foreach goal,$(MAKECMDGOALS),$(TOOLS_$(goal))))

$(UV): | tools
	$(PYTHON) -m venv .tools
	.tools/bin/pip install -q uv

.venv/.synced: requirements/dev.txt $(wildcard packages/*/pyproject.toml) | $(UV)
	$(UV) venv -q --allow-existing --python .tools/bin/python .venv
	$(UV) pip sync -q --python .venv requirements/dev.txt
	touch $@

node-env: $(NODE_SDK)/node_modules/.package-lock.json tests/server/traces/node/node_modules/.package-lock.json

%/node_modules/.package-lock.json: %/package-lock.json | tools
	cd $* && npm ci --ignore-scripts --loglevel=error

lock: | $(UV)
	$(COMPILE) requirements/dev.in -o requirements/dev.txt
	for name in $(SIDE_ENVS) sdk oldest; do $(COMPILE) requirements/$$name.in -o requirements/$$name.txt || exit; done

side-envs: $(SIDE_ENVS:%=.envs/%/.synced)

# Makes the target's folder a virtual environment with the locked packages. $(1) is the interpreter.
define sync-env
	python="$(1)" && $(UV) venv -q --allow-existing --python "$$python" $(@D)
	$(UV) pip sync -q --python $(@D) $<
	touch $@
endef

.envs/%/.synced: requirements/%.txt $(SDK_PROJECTS) | $(UV)
	$(call sync-env,.tools/bin/python)

.envs/oldest/.synced: requirements/oldest.txt $(SDK_PROJECTS) | $(UV)
	$(call sync-env,$$(scripts/find-python 3.11))

.envs/python%/.synced: requirements/sdk.txt $(SDK_PROJECTS) | $(UV)
	$(call sync-env,$$(scripts/find-python $*))

.envs/newest/dev/.synced: requirements/dev.txt $(wildcard packages/*/pyproject.toml) | $(UV)
	$(call sync-env,$$(scripts/find-python $(NEWEST)))

.envs/newest/%/.synced: requirements/%.txt $(SDK_PROJECTS) | $(UV)
	$(call sync-env,$$(scripts/find-python $(NEWEST)))

# Everything that runs in a user's program, on the newest Python: the SDK, call trees, Lambda and each adapter.
test-newest: node-env $(foreach name,dev $(SIDE_ENVS),.envs/newest/$(name)/.synced)
	SIDE_ENVS_DIR=.envs/newest .envs/newest/dev/bin/pytest -q -n 3 --dist worksteal -p no:cacheprovider tests/sdk tests/aws_lambda tests/clients

# The SDK's own tests, on the oldest libraries that it declares and on each later Python.
matrix: test-newest env $(MATRIX:%=.envs/%/.synced)
	printf '%s\n' $(MATRIX) | MOTO_PYTHON="$(CURDIR)/$(BIN)/python" xargs -P 3 -I NAME \
		env .envs/NAME/bin/pytest -q -p no:cacheprovider tests/sdk --ignore tests/sdk/call_trees tests/aws_lambda/test_wrapper.py

# The layer holds only our own pure Python, so ARCH only names the file. Lambda brings botocore.
# /opt is read-only, so the bytecode is made here, for each Python. It is checked against the source's hash,
# because a zip rounds file times and a later layer can replace a source file.
layer: | $(UV)
	$(if $(filter x86_64 arm64 aarch64,$(ARCH)),,$(error ARCH must be x86_64 or arm64))
	@folder="$$(mktemp -d)" && trap 'rm -r "$$folder"' EXIT && \
	$(UV) pip install -q --python .tools/bin/python --target "$$folder/python" --no-deps --no-editable $(dir $(SDK_PROJECTS)) && \
	rm -r "$$folder/python/bin" "$$folder"/python/*/direct_url.json && \
	for version in $(LAYER_PYTHONS); do \
		if python="$$(scripts/find-python $$version)"; then \
			"$$python" -m compileall -q --invalidation-mode checked-hash -s "$$folder" -p /opt "$$folder/python" || exit; \
		else echo "The layer has no bytecode for Python $$version, where it will work but start more slowly."; fi; \
	done && \
	mkdir -p "$$(dirname "$(LAYER)")" && $(PYTHON) -m zipfile -c "$(LAYER)" "$$folder/python"
	@echo "The layer is $(LAYER)"

# The demo needs only some of the locked packages, and none that has to be compiled.
.venv/.demo: requirements/demo.in requirements/dev.txt $(wildcard packages/*/pyproject.toml) | $(UV)
	$(UV) venv -q --allow-existing --python .tools/bin/python .venv
	grep -v '^-e' requirements/dev.txt > .venv/pins.txt
	$(UV) pip install -q --python .venv -r requirements/demo.in -c .venv/pins.txt
	touch $@

demo: .venv/.demo
	@exec $(BIN)/python -m examples.demo --port "$(PORT)"

node_modules/.package-lock.json: package-lock.json | tools
	npm ci --no-audit --no-fund --silent

screenshot: env
	$(BIN)/python -m tests.server.web.screenshot docs

# Tests often wait for a server or a browser, so three workers keep two cores busy.
test: node_modules/.package-lock.json env node-env side-envs
	cd $(NODE_SDK) && npm test --silent
	$(BIN)/pytest -n 3 --dist worksteal

.tools/jaeger/jaeger: | tools
	mkdir -p $(@D) && cd $(@D) && echo 'module peer' > go.mod && \
	go get -tool $(JAEGER)@v1.75.0 && CGO_ENABLED=0 go build $(JAEGER)

# Each benchmark prints its ratios against their targets. One that fails does not stop the rest.
bench: env node-env $(if $(filter jaeger,$(BENCH)),.tools/jaeger/jaeger)
	@status=0; for name in $(BENCH); do echo "== $$name"; $(BIN)/python -m benchmarks.$$name || status=1; done; exit $$status

# The tests create and drop their own schemas in that database. They check that a timeline reads one shard.
test-citus: env
	@test -n "$$CITUS_URL" || { echo "set CITUS_URL to the postgresql:// URL of a Citus coordinator" >&2; exit 2; }
	$(BIN)/pytest -n 2 --citus

.tools/collector/otelcol: tests/deployment/collector/build.yaml | tools
	go run go.opentelemetry.io/collector/cmd/builder@v0.165.0 --config $<

test-collector: env .tools/collector/otelcol
	$(BIN)/pytest tests/deployment/collector

tests/java/target/Consumer.class: tests/java/Consumer.java tests/java/pom.xml | tools
	rm -rf $(@D)
	cd tests/java && mvn -q -B dependency:copy-dependencies
	javac -proc:none -cp '$(@D)/dependency/*' -d $(@D) $<

test-java: env tests/java/target/Consumer.class
	$(BIN)/pytest tests/java

test-kills: env
	$(BIN)/pytest -s --timeout 0 --kills 1000 tests/durability/test_ending.py -k kills

lint: node_modules/.package-lock.json env node-env
	npm run --silent lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	cd $(NODE_SDK) && npm run --silent lint
