PYTHON ?= python3
BIN := .venv/bin
BENCHMARKS := commands step sampler peers gp extraction sweep scaling

.PHONY: install lint test demo bench

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test: lint
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses=2 --dist=loadfile

demo: install
	$(BIN)/riskdiff train -m experiment=demo
	$(BIN)/riskdiff report runs/demo

bench: install
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[peers]'
	for name in $(BENCHMARKS); do $(BIN)/python benchmarks/$$name.py || exit; done
