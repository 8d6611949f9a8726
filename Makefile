PYTHON ?= python3
BIN := .venv/bin
BENCHMARKS := commands step sampler peers gp extraction sweep wide scaling

.PHONY: install lint test docs clusters demo bench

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

docs: install
	$(BIN)/mkdocs build

# As root, with slurm-wlm installed. The namespaces hold loopback alone, and end every daemon.
# SLURM resolves no address at all on a machine whose only one is 127.0.0.1.
clusters: install
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[ray]'
	unshare --net --pid --fork --kill-child --mount-proc \
		sh -c 'ip link set lo up && ip address add 127.0.0.2/8 dev lo && exec "$$@"' - \
		$(BIN)/pytest tests/runs/sweep/clusters.py

demo: install
	$(BIN)/riskdiff train -m experiment=demo
	$(BIN)/riskdiff report runs/demo

bench: install
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[peers]'
	for name in $(BENCHMARKS); do $(BIN)/python benchmarks/$$name.py || exit; done
