PYTHON ?= python3
OUT ?= reports/runs/bench
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt
KERNELS := $(shell find kernels/c kernels/CMakeLists.txt -type f)

.PHONY: setup test test-all lint lab reports publish publish-bench performance picture bench
.NOTPARALLEL:  # timings need the cores to themselves
setup: .venv/built

.venv/built: pyproject.toml constraints.txt $(KERNELS)
	test -d .venv || $(PYTHON) -m venv .venv
	$(INSTALL) --editable ".[dev]"
	touch $@

.venv/peers: .venv/built
	$(INSTALL) --editable ".[peers]"
	touch $@

# The libraries' idle threads would otherwise spin on the cores that other tests need.
PYTEST := OMP_WAIT_POLICY=passive OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal
test: setup
	$(PYTEST) -m "not slow"

test-all: setup
	$(PYTEST)

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/clang-format --dry-run --Werror $(shell find kernels/c tests -name '*.[ch]')
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/nbstripout --verify --keep-id notebooks/*.ipynb notebooks/benchmarks/*.ipynb

lab: setup
	$(BIN)/jupyter lab notebooks/00_start_here.ipynb

reports: setup
	$(BIN)/forest-workbench run-all --scale quick --out reports/runs

# Each report as it is published. For one alone: make publish-fit
PUBLISHED := fit causal intervals score thresholds threading tree_framing compiled_forests xbart_ladder bart_ladder
publish: $(PUBLISHED:%=publish-%)
	$(BIN)/forest-workbench site reports/published

publish-%: SIZE = -p scale standard
publish-bart_ladder: SIZE = -p scale paper -p resume true -p peers dbarts,bartz,stochtree
publish-xbart_ladder: SIZE = -p scale paper -p resume true
publish-compiled_forests: SIZE = -p scale standard -p tables magic,yahoo,allstate -p peers oneDAL,lignum,TL2cgen -p resume true
publish-%: .venv/peers .venv/lleaves
	$(BIN)/forest-workbench run $* $(SIZE) --out reports/published/$*

# The README's picture: the fit report's answer, above three of its charts.
picture: STYLE := main{max-width:none;padding:1.5rem;display:grid;grid-template-columns:repeat(3,1fr);gap:0 1.5rem} \
	header{grid-column:1/-1} figure svg{min-width:0;max-height:400px} \
	main>:not(header,figure:nth-of-type(1),figure:nth-of-type(4),figure:nth-of-type(5)),figure>a{display:none}
picture: setup
	$(BIN)/forest-workbench run fit -p data penguins -p target body_mass_g -p scale standard --out reports/runs/picture
	sed 's|</style>|$(STYLE)&|' reports/runs/picture/report.html > reports/runs/picture.html
	chromium --headless --no-sandbox --hide-scrollbars --window-size=1400,650 \
		--screenshot=docs/fit-report.png reports/runs/picture.html

# lleaves needs an older llvmlite than numba allows. Where that cannot be installed, the peer is absent.
.venv/lleaves: | .venv/built
	$(PYTHON) -m venv $@
	$@/bin/pip install --quiet --only-binary=llvmlite lleaves==1.3.0 llvmlite==0.43.0 || rm -r $@
export FOREST_WORKBENCH_LLEAVES_PYTHON ?= $(CURDIR)/.venv/lleaves/bin/python

bench: .venv/peers .venv/lleaves
	$(BIN)/python -m workbench.bench $(SUITES) --out $(OUT)

# Runs whole suites, by default all, into the published folder, and rewrites what is made from them.
publish-bench:
	$(MAKE) bench OUT=reports/published/bench
	$(BIN)/forest-workbench site reports/published
	$(MAKE) performance

performance: setup
	$(BIN)/python notebooks/benchmarks/performance.py
