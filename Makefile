# Each target sets up .venv first, if it is missing or out of date.
BIN := .venv/bin
UV := $(shell command -v uv || echo .tools/bin/uv)
INSTALL := $(UV) pip install --quiet --python $(BIN)/python --compile-bytecode \
	--constraint constraints.txt --editable '.[test]'

.PHONY: demo test lint install benchmark-peers pins

demo: install
	$(BIN)/tabgraph demo

test: install
	$(BIN)/pytest -q -n 2 --dist loadfile

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

install: .venv/installed

benchmark-peers: install
	$(UV) pip install --python $(BIN)/python --constraint constraints.txt --group benchmarks

# torch's build follows the machine, so its CUDA libraries are not pinned.
pins: | $(UV)
	$(UV) pip compile pyproject.toml --extra test --quiet --no-header --no-annotate \
		| grep -vE '^(nvidia-|cuda-|triton==)' > constraints.txt

# torch comes from pip's folder of wheels if there is one, and otherwise in the build that suits
# this machine's GPU, or its lack of one. The last resort is the default build, with CUDA.
# DGL's last wheel is labelled for Python 3.12, and runs on later ones.
.venv/installed: .venv/pyvenv.cfg pyproject.toml constraints.txt
	@echo 'Installing into .venv'
	@$(INSTALL) $(if $(PIP_FIND_LINKS),--find-links $(PIP_FIND_LINKS),--torch-backend auto) || $(INSTALL)
	@$(UV) pip install --quiet --python $(BIN)/python --compile-bytecode --no-deps \
		--python-version 3.12 dgl==2.1.0
	@touch $@

.venv/pyvenv.cfg: .python-version | $(UV)
	@$(UV) venv --quiet --clear .venv

.tools/bin/uv:
	python3 -m venv .tools
	.tools/bin/pip install --quiet uv
