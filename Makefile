PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint generate bench chart lock

demo: .venv/.service
	$(BIN)/linucb demo

test: .venv/.dev
	$(BIN)/pytest --numprocesses 2 --dist loadfile $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

generate: .venv/.dev
	$(BIN)/python -m tools.generate
	$(BIN)/python -m tools.generate_deploy

bench: .venv/.bench
	$(BIN)/python -m benchmarks $(ARGS)

chart: .venv/.bench
	$(BIN)/python -m tools.chart

# Needs uv.
LOCK := uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate pyproject.toml
lock:
	$(LOCK) --all-extras -o requirements/dev.txt
	$(LOCK) -c requirements/dev.txt -o requirements/service.txt
	$(LOCK) -c requirements/dev.txt --extra aws --extra gcp --extra export -o requirements/image.txt
	$(LOCK) -c requirements/dev.txt benchmarks/peers.in -o requirements/bench.txt

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.%: requirements/%.txt pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --requirement $< --editable .
	touch $@
