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

# DGL's version follows Python's, and torch's build follows the machine, so neither is pinned here.
pins: | $(UV)
	echo 'torch==2.13.0' | $(UV) pip compile pyproject.toml --constraint - --extra test --quiet \
		--no-header --no-annotate | grep -vE '^(dgl==|nvidia-|cuda-|triton==)' > constraints.txt

# torch comes from pip's folder of wheels if there is one, and otherwise in the build that suits
# this machine's GPU, or its lack of one. The last resort is the default build, with CUDA.
.venv/installed: pyproject.toml constraints.txt | $(UV)
	@echo 'Installing into .venv'
	@test -x $(BIN)/python || $(UV) venv --quiet --python '>=3.11,<3.13' .venv
	@$(INSTALL) $(if $(PIP_FIND_LINKS),--find-links $(PIP_FIND_LINKS),--torch-backend auto) || $(INSTALL)
	@touch $@

.tools/bin/uv:
	python3 -m venv .tools
	.tools/bin/pip install --quiet uv
