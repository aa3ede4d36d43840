PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
INSTALL = $(BIN)/python -m pip install --quiet --disable-pip-version-check

.PHONY: demo test test-slow lint test-services test-frameworks test-model test-phoenix jaeger bench bench-agents soak bench-cli bench-eval bench-viewer bench-conversations bench-redaction bench-media

demo: $(VENV)/.core
	@$(BIN)/agentic demo $(ARGS)

# The tests start hundreds of processes, which shouldn't each compile the source again.
test: $(VENV)/.test
	PYTHONDONTWRITEBYTECODE= $(BIN)/pytest -q --numprocesses 4 --dist worksteal $(ARGS)

test-slow: $(VENV)/.test
	PYTHONDONTWRITEBYTECODE= $(BIN)/pytest -q --numprocesses 3 --dist worksteal -m slow $(ARGS)

# Needs Node.js, for the viewer's scripts and styles.
lint: $(VENV)/.dev node_modules/.done
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	node_modules/.bin/tsc
	node_modules/.bin/biome check --error-on-warnings

# Needs Go (or JAEGER_BIN), Chromium, docker-compose and a package index.
test-services: $(VENV)/.dev
	exporters/config/jaeger.sh build
	PYTHONDONTWRITEBYTECODE= $(BIN)/pytest -q --numprocesses 2 --dist loadfile -m service $(ARGS)

# In an environment of its own, so that the other tests need none of the frameworks. Needs Go (or JAEGER_BIN).
test-frameworks: .venv-frameworks/.done
	exporters/config/jaeger.sh build
	PYTHONDONTWRITEBYTECODE= .venv-frameworks/bin/pytest -q --numprocesses 3 --dist loadfile -m frameworks tests/frameworks $(ARGS)

# Downloads PyTorch and a 135M model.
test-model: $(VENV)/.test .venv-model/.done
	$(BIN)/pytest -q -s -m optin tests/models/test_local_model.py

test-phoenix: $(VENV)/.test .venv-phoenix/.done
	$(BIN)/pytest -q -m optin tests/export/test_phoenix.py

soak: $(VENV)/.test
	$(BIN)/python benchmarks/soak.py $(ARGS)

bench: $(VENV)/.core
	$(BIN)/python benchmarks/compare.py $(ARGS)
	$(BIN)/python benchmarks/scaling.py
	$(BIN)/python benchmarks/durable.py

bench-agents: $(VENV)/.core
	$(BIN)/python benchmarks/agents.py $(ARGS)

bench-redaction: $(VENV)/.test
	$(BIN)/python benchmarks/redaction.py

bench-media: $(VENV)/.test
	$(BIN)/python benchmarks/screenshots.py

bench-cli: $(VENV)/.dev
	$(BIN)/python benchmarks/commands.py

bench-eval: $(VENV)/.test
	$(BIN)/python benchmarks/evaluation.py $(ARGS)

bench-viewer: $(VENV)/.dev
	$(BIN)/python benchmarks/viewer.py $(ARGS)

bench-conversations: .venv-frameworks/.done
	.venv-frameworks/bin/python benchmarks/conversations.py $(ARGS)

jaeger:
	exporters/config/jaeger.sh

node_modules/.done: package.json
	npm install --no-package-lock --ignore-scripts --no-audit --no-fund
	@touch $@

.venv-frameworks/.done: pyproject.toml
.venv-frameworks/.done: PACKAGES = --editable '.[test-frameworks]'
.venv-model/.done: PACKAGES = 'transformers[serving]' torch pillow requests
.venv-phoenix/.done: PACKAGES = arize-phoenix 'opentelemetry-sdk<1.46' 'opentelemetry-instrumentation>=0.60b0'
.venv-%/.done:
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet $(PACKAGES)
	@touch $@

$(VENV)/.core: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 10) and "Python 3.10 or later is needed: make PYTHON=...")'
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) --editable '.[ui]'
	@touch $@

$(VENV)/.test: $(VENV)/.core
	$(INSTALL) --editable '.[test]' $(PINS)
	@touch $@

$(VENV)/.dev: $(VENV)/.test
	$(INSTALL) --editable '.[dev]'
	@touch $@
