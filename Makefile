PYTHON ?= python3
BIN := .venv/bin
# Django's settings make the data folder, so checks get one of their own.
CHECK := SHUNTER_HOME=.venv/check-home
# The tests start hundreds of processes, and each would compile every module again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install demo up test test-all lint bench drill pins

install: .venv/installed

.venv/installed: pyproject.toml requirements.txt requirements-dev.txt loader/hatch_build.py loader/bytewindows/_kernel.c
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -r requirements-dev.txt
	$(BIN)/pip install --quiet --no-deps --no-build-isolation --editable .
	touch $@

.venv/%/installed: requirements-%.txt
	$(PYTHON) -m venv .venv/$*
	.venv/$*/bin/pip install --quiet -r $<
	touch $@

demo: install
	exec $(BIN)/shunter up --demo $(ARGS)

up: install
	exec $(BIN)/shunter up $(ARGS)

# tests/support/selection.py says which tests are `full`.
test: install
	$(BIN)/pytest -n 3 --dist loadgroup -m "not full"

test-all: test .venv/clients/installed
	$(BIN)/pytest -n 3 --dist loadgroup -m "full and not postgres_only"
	$(BIN)/pytest -n 3 --dist loadgroup --postgres -m django_db

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(CHECK) $(BIN)/mypy
	$(BIN)/lint-imports
	$(CHECK) $(BIN)/python manage.py makemigrations --check --dry-run

bench: install .venv/peers/installed
	$(BIN)/python -m benchmarks $(ARGS)

drill: install
	$(BIN)/python -m drills $(ARGS)

# Needs uv. Its compile output records no download address, unlike uv.lock.
PIN := uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate
pins:
	$(PIN) pyproject.toml -o requirements.txt
	$(PIN) pyproject.toml --group dev -c requirements.txt -o requirements-dev.txt
	$(PIN) --group clients -o requirements-clients.txt
	$(PIN) --group peers -o requirements-peers.txt
