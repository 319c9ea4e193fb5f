PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip --quiet --disable-pip-version-check
WHEELHOUSE := $(VENV)/wheelhouse
TOOLS := $(VENV)/tools
AS_ROOT = $(if $(filter 0,$(shell id -u)),,sudo)
PINS := --constraint tests/constraints.txt
PYTEST := $(BIN)/pytest --numprocesses auto --maxprocesses 8 --dist loadfile
OLD_PIP := 23.2.1
OIDC_PROVIDER := 8.8.1
DJANGO_VERSION := 5.2.20
DJANGO := $(VENV)/sources/django-$(DJANGO_VERSION)
REMOVALS := $(VENV)/.removals-first $(VENV)/.removals-later

.PHONY: run test test-all quick test-newest fuzz lint bench tools
.NOTPARALLEL:

# Only these two paths: the tests and docs hold invented names, which no live index should see.
run: $(VENV)/.runtime
	$(BIN)/slopguard scan pyproject.toml slopguard/

# `test` runs every test, but only a sample of the cases of the slowest ones.
test: CASES := -m "not slow"
test test-all: lint $(VENV)/.dev $(VENV)/.wheelhouse $(VENV)/.installers $(VENV)/.runners \
    $(VENV)/.devpi $(REMOVALS)
	PATH="$(abspath $(TOOLS))/bin:$$PATH" $(PYTEST) $(CASES) $(ARGS)

# Lint and the fastest tests, with the development environment alone.
QUICK := tests/core tests/readers tests/collect/tree tests/collect/imports tests/engine tests/store \
    tests/report tests/test_api.py tests/test_structure.py
quick: lint
	$(PYTEST) -m "not external and not slow" $(QUICK) $(ARGS)

# All tests with the newest release of every tool, in a fresh environment of their own.
test-newest:
	rm -rf $(VENV)/newest
	CI= $(MAKE) test-all VENV=$(VENV)/newest TOOLS=$(TOOLS) PINS=

# The property tests, FUZZ times as long and from a fresh seed; FUZZ_SEED repeats a run.
FUZZ ?= 20
fuzz: $(VENV)/.dev
	FUZZ=$(FUZZ) $(BIN)/pytest tests/properties $(ARGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.dev $(VENV)/.wheelhouse $(DJANGO).unpacked
	$(BIN)/python -m benchmarks --source $(DJANGO) $(ARGS)

# Every way to start pip, with the oldest and the newest pip. `make test` tries a few.
.PHONY: test-ways
test-ways: $(VENV)/.dev $(VENV)/.wheelhouse $(VENV)/.runners
	test -x $(VENV)/conda/bin/python || \
	    micromamba create --quiet --yes --prefix $(abspath $(VENV))/conda --channel conda-forge python=3.12
	EVERY_WAY=1 $(BIN)/pytest tests/cli/setup/test_ways_to_pip.py $(ARGS)

# The main jobs and the portable tests, from a wheel, with Windows' own Python, pip and uv under Wine.
.PHONY: test-windows
WINDOWS := $(VENV)/windows
WINE := tests/windows/wine.sh $(WINDOWS)
test-windows: $(VENV)/.dev $(VENV)/.windows
	rm -rf $(WINDOWS)/dist $(WINDOWS)/d/checkout
	$(BIN)/python -m hatchling build --target wheel --directory $(WINDOWS)/dist
	$(WINE) install $(WINDOWS)/dist/*.whl
	mkdir $(WINDOWS)/d/checkout
	tar -c --exclude __pycache__ tests hooks scripts pyproject.toml | tar -xC $(WINDOWS)/d/checkout
	$(WINE) python -m tests.windows $(ARGS)

# Python 3.12 needs a later Wine than Debian 12's. On Linux, micromamba puts pip into a second `lib`.
# pip goes by Linux's markers, so what only Windows requires is named here.
$(VENV)/.windows: $(VENV)/.runtime
	command -v wine && command -v x86_64-w64-mingw32-gcc || \
	    { $(AS_ROOT) apt-get update -qq && \
	      $(AS_ROOT) env DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes \
	          --no-install-recommends wine wine64 gcc-mingw-w64-x86-64-win32; }
	test -f $(WINDOWS)/python/python.exe || micromamba create --quiet --yes --platform win-64 \
	    --prefix $(abspath $(WINDOWS))/python --channel conda-forge python=3.11
	rm -rf $(WINDOWS)/python/lib $(WINDOWS)/wheels
	$(PIP) download --dest $(WINDOWS)/wheels $(PINS) --platform win_amd64 --python-version 3.11 \
	    --only-binary :all: '.[deep,mcp]' jsonschema pip pytest pytest-xdist trustme uv websockets \
	    colorama distlib psutil pywin32 truststore
	$(WINE) create
	touch $@

# The real coding agents, against a scripted model. It needs Node 20 or later.
.PHONY: test-agents
test-agents: $(VENV)/.dev $(VENV)/.agents
	REAL_AGENTS="$(abspath $(VENV))/agents/node_modules/.bin" \
	    $(BIN)/pytest tests/agents/test_real_agents.py $(ARGS)

# Claude Code's own install script only puts its program in place.
$(VENV)/.agents: | $(VENV)/.runtime
	npm install --prefix $(VENV)/agents --no-audit --no-fund --ignore-scripts \
	    @google/gemini-cli@0.72.0 @anthropic-ai/claude-code@2.1.358 \
	    @openai/codex@0.177.3 @github/copilot@1.0.102
	node $(VENV)/agents/node_modules/@anthropic-ai/claude-code/install.cjs
	touch $@

# What pip cannot install. Without these, their tests are skipped; with CI=true they fail.
# On macOS the tests use Google Chrome, if it is in its usual place.
tools: $(VENV)/.runtime
	test "$$(uname)" = Darwin || \
	    command -v chromium || command -v chromium-browser || command -v google-chrome || \
	    { $(AS_ROOT) apt-get update -qq && \
	      $(AS_ROOT) env DEBIAN_FRONTEND=noninteractive \
	          apt-get install -qq --yes --no-install-recommends chromium fonts-dejavu-core; }
	test -x $(TOOLS)/bin/actionlint || command -v actionlint || \
	    micromamba create --quiet --yes --prefix $(abspath $(TOOLS)) --channel conda-forge actionlint
	test -x $(VENV)/postgres/bin/postgres || \
	    micromamba create --quiet --yes --prefix $(abspath $(VENV))/postgres --channel conda-forge postgresql
	command -v npm || test -x $(TOOLS)/bin/npm || \
	    micromamba $$(test -d $(TOOLS)/conda-meta && echo install || echo create) --quiet --yes \
	        --prefix $(abspath $(TOOLS)) --channel conda-forge nodejs=20
	grep -qs '"version": "$(OIDC_PROVIDER)"' $(VENV)/provider/node_modules/oidc-provider/package.json || \
	    PATH="$$PATH:$(abspath $(TOOLS))/bin" npm install --prefix $(VENV)/provider \
	        --no-audit --no-fund --ignore-scripts oidc-provider@$(OIDC_PROVIDER)

# pip reads dependency groups from 25.1 on.
$(VENV)/.runtime: pyproject.toml tests/constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(PIP) install $(PINS) --upgrade pip
	$(PIP) install --editable .
	touch $@

$(VENV)/.dev: $(VENV)/.runtime
	$(PIP) install $(PINS) --group dev --editable '.[deep,server]'
	touch $@

$(VENV)/.installers $(VENV)/.runners: $(VENV)/.%: $(VENV)/.runtime
	test -x $(VENV)/$*/bin/python || $(PYTHON) -m venv --without-pip $(VENV)/$*
	$(PIP) --python $(VENV)/$*/bin/python install $(PINS) --group $*
	touch $@

$(VENV)/.devpi: $(VENV)/.runtime
	test -x $(VENV)/devpi/bin/python || $(PYTHON) -m venv --without-pip $(VENV)/devpi
	$(PIP) --python $(VENV)/devpi/bin/python install $(PINS) --group mirrors
	touch $@

$(VENV)/.removals-%: $(VENV)/.runtime
	rm -rf $(VENV)/removals-$*
	$(PIP) install --target $(VENV)/removals-$* --group removals-$* --only-binary :all: \
	    --no-compile --no-warn-conflicts
	touch $@

# A large tree for the benchmarks to scan. It is not installed.
$(DJANGO).unpacked: | $(VENV)/.runtime
	$(PIP) download --dest $(VENV)/sources --no-deps --no-binary django django==$(DJANGO_VERSION)
	tar -xzf $(DJANGO).tar.gz -C $(VENV)/sources
	touch $@

# All that the tests install, so that they need no index.
$(VENV)/.wheelhouse: $(VENV)/.runtime
	rm -rf $(WHEELHOUSE)
	$(PIP) download --dest $(WHEELHOUSE) pip==$(OLD_PIP)
	$(PIP) download --dest $(WHEELHOUSE) $(PINS) --prefer-binary pip hatchling .
	touch $@
