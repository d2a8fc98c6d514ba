PYTHON ?= python3
BIN := .venv/bin

# Packages are installed without bytecode, so Python must be able to cache what it imports.
unexport PYTHONDONTWRITEBYTECODE

# Each stamp file stands for an install that includes the previous one.
UV_STAMP := .venv/.installed-uv
DEMO_STAMP := .venv/.installed-demo
LAB_STAMP := .venv/.installed-lab
SETUP_STAMP := .venv/.installed-all
METADATA := pyproject.toml lab/version.py

# Only the lint targets need Node.js.
NODE_STAMP := node_modules/.installed

# The dependencies that only notebooks, PNG plots and the pytest fixture need.
DEMO_EXCLUDES := anywidget ipykernel ipython ipywidgets jupyterlab matplotlib pytest

# uv does not read pip's configuration, so pass it pip's index unless it has one of its own.
PIP_CONFIG_INDEX = $$($(BIN)/pip config list | sed -n "s/.*\.index-url='\(..*\)'/\1/p" | tail -n 1)
UV_INSTALL = UV_DEFAULT_INDEX="$${UV_DEFAULT_INDEX:-$${PIP_INDEX_URL:-$(PIP_CONFIG_INDEX)}}" \
	$(BIN)/uv pip install --quiet --system-certs --python $(BIN)/python --editable .

.PHONY: setup demo lab test test-slow lint lint-js site notebooks recordings bench

setup: $(SETUP_STAMP)

$(UV_STAMP): requirements.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 15) and "The lab needs Python 3.15 or later. Try: make PYTHON=python3.15")'
	@echo "Preparing .venv."
	@test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	@$(BIN)/pip install --quiet --disable-pip-version-check --constraint requirements.txt uv
	@touch $@

$(DEMO_STAMP): $(UV_STAMP) $(METADATA)
	@echo "Installing the celery-lab command into .venv."
	@printf '%s\n' $(DEMO_EXCLUDES) | $(UV_INSTALL) --constraints requirements.txt --excludes -
	@touch $@

$(LAB_STAMP): $(UV_STAMP) $(METADATA)
	@echo "Installing the lab and JupyterLab into .venv."
	@$(UV_INSTALL) --constraints requirements.txt
	@touch $(DEMO_STAMP) $@

$(SETUP_STAMP): $(UV_STAMP) $(METADATA)
	@echo "Installing the lab, the site's tools and the test tools into .venv."
	@$(UV_INSTALL) --requirements requirements.txt
	@touch $(DEMO_STAMP) $(LAB_STAMP) $@

$(NODE_STAMP): package.json package-lock.json
	@command -v npm >/dev/null || { echo "make lint needs Node.js 26 or later: npm is not on PATH." >&2; exit 1; }
	@echo "Installing TypeScript and Biome into node_modules."
	@npm ci --loglevel error --no-audit --no-fund
	@touch $@

demo: $(DEMO_STAMP)
	@$(BIN)/celery-lab demo

lab: $(LAB_STAMP)
	$(BIN)/celery-lab start

test: setup
	$(BIN)/pytest -n 6 --dist loadfile

# Lessons need a lightly loaded machine, and timing tests need an idle one.
test-slow: setup
	$(BIN)/pytest -m slow -n 4 --dist loadfile --ignore tests/lessons --ignore tests/timing
	$(BIN)/pytest -m slow -n 3 --dist loadfile tests/lessons
	$(BIN)/pytest -m slow tests/timing

lint: setup lint-js
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

lint-js: $(NODE_STAMP)
	npm run --silent lint

site: setup
	$(BIN)/mkdocs build --strict

# One lesson at a time, because the stored times are published.
notebooks: setup
	$(BIN)/pytest -m slow tests/lessons --store-outputs

recordings: setup
	$(BIN)/python -m tools.site.record_cases explorer
	$(BIN)/python -m tools.site.record_cases versions
	$(BIN)/python -m tools.site.record_essay
	$(BIN)/python -m tools.measurements
	$(BIN)/python -m tools.measurements.incident_logs

bench: setup
	$(BIN)/python -m tools.benchmarks
