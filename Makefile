PYTHON ?= python3
BIN := .venv/bin
LOWEST := build/lowest/bin
INSTALLED := .venv/.installed

.PHONY: install verify claims docs test test-lowest gpu lint clean

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --constraint constraints.txt --editable ".[cluster,dev,docs,hf]"
	touch $@

# Options go in ARGS, as in: make verify ARGS="--only seprank"
verify: $(INSTALLED)
	$(BIN)/rnnscope verify $(ARGS)

# Rewrites the manual's ledger. It needs the set tweets10.
claims: $(INSTALLED)
	$(BIN)/rnnscope verify --data tweets10 --out build/claims
	cp build/claims/claims.md docs/claims.md

# Builds build/site, and fails on any warning. ARGS="-D plot_gallery=0" does not run the tutorials.
docs: $(INSTALLED)
	OMP_NUM_THREADS=1 $(BIN)/sphinx-build --fail-on-warning --doctree-dir build/doctrees $(ARGS) \
		docs build/site

test: $(INSTALLED)
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile $(ARGS)

# Installs nothing: PYTHON must have a CUDA build of torch. ARGS="--device cpu" rehearses.
gpu:
	$(PYTHON) benchmarks/gpu.py $(ARGS)

# Runs the tests on the lowest versions that pyproject.toml states, in an environment of its own.
test-lowest:
	$(PYTHON) -m venv build/lowest
	$(LOWEST)/pip install uv
	$(LOWEST)/uv pip install --python $(LOWEST)/python --resolution lowest-direct --compile-bytecode \
		--editable ".[cluster,dev,hf]"
	OMP_NUM_THREADS=1 $(LOWEST)/pytest --numprocesses 2 --dist loadfile $(ARGS)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

clean:
	rm -rf .venv build dist docs/generated *.egg-info
