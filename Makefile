# Every target does its own set-up. It needs Rust, a C compiler and Python 3.11 or later;
# only `record`, `differential`, `doctor` and `bench` need Java.
# Builds and environments live outside the checkout.

PYTHON ?= python3
export FAVILLA_CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/favilla
export CARGO_TARGET_DIR ?= $(FAVILLA_CACHE)/target
CONFORMANCE ?= ../shared/conformance

VENV := $(FAVILLA_CACHE)/venvs/dev
ACTIVE := PATH="$(VENV)/bin:$$PATH"

.PHONY: help setup demo test test-cluster test-browser test-clients test-bundled test-stores faults forecasts kills lint format record plans conformance differential doctor reference bench wheel check-install checkout
.NOTPARALLEL:

help: ## List the targets
	@sed -n 's/^\([a-z-]*\):.*## /\1:/p' Makefile | awk -F: '{ printf "%-15s%s\n", $$1, $$2 }'

setup: checkout ## Build the unoptimized engine and the development environment
	cargo build --workspace --locked
	$(PYTHON) -m scripts.setup_dev "$(VENV)" "$(CARGO_TARGET_DIR)/debug/favilla"

demo: setup ## Run a sample pipeline
	$(ACTIVE) favilla submit examples/shop_pipeline.py

test: setup ## Run the Rust and Python tests that need no cluster; ARGS go to pytest
	cargo test --workspace --locked
	$(ACTIVE) pytest tests --ignore tests/cluster --ignore tests/stores --ignore tests/browser $(ARGS)

test-cluster: setup ## Run the SQL tests on executor processes, and the cluster's own tests
	$(ACTIVE) pytest tests/test_sql.py tests/python/test_ui.py tests/cluster --server-master 'local-cluster[2,1,2048]' $(ARGS)

test-browser: setup ## Walk through the UI in Chromium, which must be on PATH or in $CHROMIUM
	$(ACTIVE) pytest tests/browser $(ARGS)

test-clients: setup ## Run tests/python with the clients 4.0, 4.1 and 4.2; `test` covers 4.3
	$(ACTIVE) python -m scripts.clients $(ARGS)

test-bundled: setup ## Run the examples and RDD docstrings that full PySpark ships
	$(ACTIVE) python -m scripts.bundled $(ARGS)

test-stores: setup ## Test object stores and crashing writers, with an S3 server on loopback
	$(ACTIVE) pytest tests/stores $(ARGS)
	$(ACTIVE) pytest tests/stores/test_s3.py --server-master 'local-cluster[2,1,2048]'

kills: setup ## Kill the driver or an executor during 100 writes; ARGS=--kill-seed=N starts at N
	$(ACTIVE) pytest tests/stores/test_crashes.py -k killed_write --kill-runs 100 $(ARGS)

faults: setup ## Run 200 jobs on the optimized engine, each with a fault; ARGS=--fault-seed=N starts at N
	cargo build --workspace --locked --release
	$(ACTIVE) FAVILLA_BINARY="$(CARGO_TARGET_DIR)/release/favilla" \
		pytest tests/cluster/test_faults.py --fault-runs 200 $(ARGS)

forecasts: setup ## Compare rehearsals with full runs, on the optimized engine
	cargo build --workspace --locked --release
	$(ACTIVE) FAVILLA_BINARY="$(CARGO_TARGET_DIR)/release/favilla" \
		pytest tests/cluster/test_forecasts.py -rP --show-capture=stdout --forecast-rows 10000000 $(ARGS)

lint: setup ## Check formatting, lints and types
	cargo fmt --all --check
	cargo clippy --workspace --all-targets --locked -- -D warnings
	$(ACTIVE) ruff check .
	$(ACTIVE) ruff format --check .
	$(ACTIVE) mypy python bench scripts

format: setup ## Format all code
	cargo fmt --all
	$(ACTIVE) ruff format .

record: setup ## Record the answers of the SQL tests in FILES from real Spark
	$(ACTIVE) python -m tests.sqltest record $(FILES) $(ARGS)

plans: setup ## Regenerate the plans of the SQL tests in FILES
	$(ACTIVE) python -m tests.sqltest plans $(FILES) $(ARGS)

conformance: setup ## Score against the recorded Spark answers in CONFORMANCE
	$(ACTIVE) python -m scripts.conformance "$(CONFORMANCE)" $(ARGS)

differential: setup ## Compare with real Spark on generated queries; ARGS=--help lists the choices
	$(ACTIVE) python -m tests.differential $(ARGS)

doctor: setup ## Score the doctor on planted faults, on the optimized engine and real Spark
	cargo build --workspace --locked --release
	$(ACTIVE) FAVILLA_BINARY="$(CARGO_TARGET_DIR)/release/favilla" python -m tests.doctor $(ARGS)

reference: setup ## Regenerate docs/functions.md from the definitions, and the chart from its table
	$(ACTIVE) python -m scripts.reference
	$(ACTIVE) python -m scripts.chart

bench: checkout ## Compare the optimized engine with others; ARGS=--help lists the choices
	cargo build --workspace --locked --release
	$(PYTHON) -m bench --favilla "$(CARGO_TARGET_DIR)/release/favilla" $(ARGS)

wheel: checkout ## Build the optimized wheel into dist/
	rm -f dist/favilla-*.whl
	$(PYTHON) -c 'from scripts import venvs; venvs.ensure("maturin")'
	"$(FAVILLA_CACHE)/venvs/maturin/bin/maturin" build --locked --release --out dist

check-install: wheel ## Install the wheel and the last commit elsewhere, and run the demo with each
	$(PYTHON) -m scripts.check_install dist/favilla-*.whl
	@rm -f "$(CARGO_TARGET_DIR)/checkout"

# Checkouts share the build folder, and Cargo goes by modification times, so it would take
# another checkout's newer build for this one's.
checkout:
	@if [ "$$(cat "$(CARGO_TARGET_DIR)/checkout" 2>/dev/null)" != "$(CURDIR)" ]; then \
		find crates -name '*.rs' -exec touch {} + && mkdir -p "$(CARGO_TARGET_DIR)" && \
		echo "$(CURDIR)" > "$(CARGO_TARGET_DIR)/checkout"; \
	fi
