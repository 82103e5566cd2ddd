# Python 3.14 has a wheel of every dependency, so it is preferred. python3 is looked up outside the checkout,
# because a version manager that lacks the version in .python-version refuses to run inside it.
PYTHON ?= $(shell python3.14 -c 'print("python3.14")' 2>/dev/null || (cd / && python3 -c 'import sys; print(sys.executable)'))
VENV = .venv
BIN := $(VENV)/bin

.PHONY: demo test lint docs notebook environment dev-environment docs-environment

demo: environment
	$(BIN)/clinical-topics demo --out demo

test: dev-environment
	$(BIN)/pytest --numprocesses 2 --dist worksteal

lint: dev-environment
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/sqlfluff lint sql

docs: docs-environment
	rm -rf build/site
	$(BIN)/sphinx-build --quiet --fail-on-warning --conf-dir docs . build/site
	@echo "Open build/site/index.html"

notebook: docs-environment
	$(BIN)/python tools/execute_notebook.py docs/example.ipynb
	$(BIN)/pytest tests/test_docs.py -k notebook

environment:
	@"$(PYTHON)" tools/prepare_environment.py $(VENV)

dev-environment:
	@"$(PYTHON)" tools/prepare_environment.py $(VENV) dev

docs-environment:
	@"$(PYTHON)" tools/prepare_environment.py $(VENV) dev docs
