PYTHON ?= python3
LIVE_PROCESSES ?= 3
BIN := .venv/bin

.PHONY: demo test test-quick test-live lint generate keep-outputs dist lock

demo: .venv/runnable
	$(BIN)/hpc-exporter --demo

test:
	@echo "All tests take about 25 minutes as root on two cores. make test-quick takes about two."
	$(MAKE) test-quick
	$(MAKE) test-live

test-quick: .venv/installed
	$(BIN)/pytest tests/unit --numprocesses=3 --dist=loadfile

# Live tests mostly wait for the real programs, so more of them run at once than there are cores.
test-live: .venv/installed
	$(BIN)/pytest tests/live --numprocesses=$(LIVE_PROCESSES) --dist=loadgroup --durations=20

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

generate: .venv/installed
	$(BIN)/python -m tools.generate

keep-outputs: .venv/installed
	KEEP_OUTPUTS=1 $(BIN)/pytest tests/unit/test_kept_outputs.py

# All formats, or some of wheel, archive, deb and rpm: make dist FORMAT=rpm
dist:
	@$(PYTHON) -m tools.packages.needs $(FORMAT)
	@$(MAKE) --no-print-directory --silent .venv/installed
	$(BIN)/python -m tools.packages dist $(FORMAT)

# It keeps the versions that are locked. To raise one: make lock UPGRADE=--upgrade-package=NAME
lock:
	uv pip compile --quiet --universal --python-version 3.11 --custom-compile-command 'make lock' \
		--no-annotate --extra dev pyproject.toml --output-file requirements.lock $(UPGRADE)

# The exporter with its libraries, and then with the development tools too.
.venv/runnable: WHAT := .
.venv/installed: WHAT := .[dev]
.venv/runnable .venv/installed: pyproject.toml requirements.lock
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint requirements.lock --editable '$(WHAT)'
	touch .venv/runnable $@
