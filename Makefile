PYTHON ?= python3
BIN := .venv/bin
# The tests start hundreds of processes, and each would compile the source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-lowest lint generate bench chart lock

demo: .venv/.service
	$(BIN)/linucb demo

test: .venv/.dev
	$(BIN)/pytest --numprocesses 4 --dist loadfile $(ARGS)

# A quick part of the tests, on the oldest release that pyproject.toml allows of each dependency.
LOWEST_TESTS := tests/settings/test_loading.py tests/core/join/test_credit.py tests/core/test_formats.py tests/core/codec/test_decode.py \
	tests/bandit/test_api.py tests/bandit/test_reduction.py tests/offline/test_logs.py tests/offline/test_export.py \
	tests/cli/test_check.py tests/telemetry/test_logs.py tests/telemetry/test_metrics.py \
	tests/cli/test_evaluate.py::test_uniform_on_a_uniform_log_is_its_click_rate_even_without_probabilities
test-lowest: .venv/lowest/.installed
	.venv/lowest/bin/pytest $(LOWEST_TESTS) $(ARGS)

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
	$(LOCK) -c requirements/dev.txt --extra aws --extra gcp --extra registry -o requirements/image.txt
	$(LOCK) -c requirements/dev.txt --extra registry benchmarks/peers.in -o requirements/bench.txt
	$(LOCK) --resolution lowest-direct --upgrade --extra aws --extra gcp --extra offline requirements/lowest.in -o requirements/lowest.txt

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.%: requirements/%.txt pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-compile --requirement $< --editable .
	touch $@

.venv/lowest/.installed: requirements/lowest.txt pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --no-compile --requirement $< --editable .
	touch $@
