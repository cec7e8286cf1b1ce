PYTHON ?= python3
OUT ?= reports/runs/bench
REPORT ?= reports/published/fit/report.html
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt
KERNELS := $(shell find kernels/c kernels/CMakeLists.txt -type f)

.PHONY: setup test lint lab reports publish picture bench
setup: .venv/built

.venv/built: pyproject.toml constraints.txt $(KERNELS)
	test -d .venv || $(PYTHON) -m venv .venv
	$(INSTALL) --editable ".[dev]"
	touch $@

.venv/peers: .venv/built
	$(INSTALL) --editable ".[peers]"
	touch $@

test: setup
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/clang-format --dry-run --Werror $(shell find kernels/c tests -name '*.[ch]')
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/nbstripout --verify --keep-id notebooks/*.ipynb

lab: setup
	$(BIN)/jupyter lab notebooks/00_start_here.ipynb

reports: setup
	$(BIN)/forest-workbench run-all --scale quick --out reports/runs

publish: .venv/peers
	$(BIN)/forest-workbench run-all --scale standard --out reports/published --resume

# The README's picture: the start of the fit report, set in two columns.
picture:
	mkdir -p reports/runs
	sed 's|</style>|main{max-width:none;height:100vh;padding:2rem;columns:2;column-gap:3rem;column-fill:auto}nav,figure>a{display:none}html{overflow:hidden}&|' \
		$(REPORT) > reports/runs/picture.html
	chromium --headless --no-sandbox --hide-scrollbars --window-size=1500,900 --screenshot=docs/fit-report.png reports/runs/picture.html

bench: .venv/peers
	$(BIN)/python -m workbench.bench $(SUITES) --out $(OUT)
