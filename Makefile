PYTHON ?=
ONLY =
SET =
TESTS = tests notebooks

# An active conda environment is used only if it holds every package of environment.yml.
WANTED := $(shell sed -n '/^dependencies:/,$$s/^  - \([a-z_-]*\).*/\1/p' environment.yml)
MISSING := $(shell for name in $(WANTED); do \
	ls "$$CONDA_PREFIX"/conda-meta/$$name-[0-9]*.json >/dev/null 2>&1 || echo $$name; done)
ENVIRONMENT = $(if $(MISSING),,$(CONDA_PREFIX))

PREFIX := $(or $(ENVIRONMENT),$(CURDIR)/.venv)
SETUP := $(if $(ENVIRONMENT),,.venv/installed)
RUN := "$(PREFIX)/bin/python"
# Two test workers fill two cores, and one thread gives the same sums on every run.
ONE_THREAD := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1

export ONLY SET
export PYTHONPATH := $(CURDIR)
export JUPYTER_PREFER_ENV_PATH := 1
unexport MPLBACKEND

.PHONY: help test lint reproduce benchmark refresh lab .venv/installed
.NOTPARALLEL:

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z]+:.*## / {printf "  make %-10s %s\n", $$1, $$2}' Makefile
	@echo
	@echo '  ONLY="05 08_usps"   choose notebooks (reproduce, refresh)'
	@echo '  SET="name=value"    override parameters, and write to scratch/ (reproduce, benchmark)'
	@echo '  TESTS=tests/core    arguments for pytest (test)'
	@echo '  PYTHON=python3.12   build .venv with this Python (3.11 to 3.14)'
	@echo '  ENVIRONMENT=folder  use this ready environment as it is, instead of building .venv'

test: $(SETUP) ## Run the tests, and check every notebook's saved output
	@# Matplotlib announces a slow first import, which would count as a notebook's output.
	@$(RUN) -c "import matplotlib.pyplot"
	$(ONE_THREAD) $(RUN) -m pytest -n 2 --dist loadscope --nbval $(TESTS)

lint: $(SETUP) ## Check style and types
	$(RUN) -m ruff check
	$(RUN) -m ruff format --check
	$(RUN) -m mypy

reproduce: $(SETUP) ## Run the notebooks in full, into results/ (only those out of date)
	@$(RUN) scripts/reproduce.py --only "$$ONLY" --set "$$SET"

benchmark: $(SETUP) ## Time hybridlib beside its peers, into results/benchmark/
	@$(RUN) scripts/reproduce.py --only benchmark --set "$$SET"

refresh: $(SETUP) ## Re-execute notebooks/ in place, with the quick parameters
	@$(ONE_THREAD) $(RUN) scripts/refresh.py --only "$$ONLY"

lab: $(SETUP) ## Open the notebooks in JupyterLab
	$(RUN) -m jupyterlab notebooks/00_index.ipynb --notebook-dir .

.venv/installed:
	@sh scripts/install.sh "$(PYTHON)"
