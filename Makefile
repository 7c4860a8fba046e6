PYTHON ?= python3
LATEST_PYTHON ?= python3.15
BIN := .venv/bin

.PHONY: demo test test-install lint docs benchmark

demo: .venv/.installed
	@$(BIN)/markova demo

test: .venv/.test
	$(BIN)/pytest

# The wheel with no test group, away from the checkout and its .python-version.
test-install: .venv/.installed
	set -e; directory=$$(mktemp -d); trap 'rm -rf "$$directory"' EXIT; \
	$(BIN)/python -m pip wheel --quiet --no-deps --wheel-dir "$$directory" .; \
	cd "$$directory"; \
	$(LATEST_PYTHON) -m venv environment; \
	environment/bin/python -m pip install --quiet markova-*.whl; \
	environment/bin/python -I "$(CURDIR)/tests/install/check_install.py" "$(CURDIR)/README.md"

lint: .venv/.test .venv/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

docs: .venv/.docs
	$(BIN)/zensical build --strict --clean

# Where these two are set, they hold OpenBLAS to older kernels and slow the peers.
benchmark: .venv/.test .venv/.peers
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python benchmarks $(ARGS)

.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet "pip>=25.1"
	$(BIN)/python -m pip install --quiet --editable .
	@touch $@

.venv/.test .venv/.lint .venv/.docs .venv/.peers: .venv/.%: .venv/.installed
	$(BIN)/python -m pip install --quiet --group $*
	@touch $@
