PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: install demo eval-flicker study bench test lint smoke

install: $(INSTALLED)

$(INSTALLED): pyproject.toml
	$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "c2r needs Python 3.11 or later: run make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/c2r demo

# Each of these may be given, as in `make eval-flicker FOOTAGE=my-videos`. BRIDGES may list several folders.
export FOOTAGE PAIRS LOOK CONFIG DEMO
SCALE ?= mini
OWN = $${FOOTAGE:+--footage "$$FOOTAGE"} $${CONFIG:+--config "$$CONFIG"}

eval-flicker: install
	@$(BIN)/c2r experiment flicker --scale $(SCALE) $(OWN) $${PAIRS:+--pairs "$$PAIRS"} $${LOOK:+--look "$$LOOK"} \
		$(if $(BRIDGES),--bridges $(BRIDGES))

study: install
	@$(BIN)/c2r experiment study $(OWN)

# As in `make bench ROWS=gpu`, or `make bench DEMO=runs/mine`.
bench: install
	$(BIN)/python -m benchmarks.speed $(ROWS) $${DEMO:+--demo "$$DEMO"}

test: lint
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadfile

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

smoke: install
	HF_HUB_OFFLINE=1 $(BIN)/pytest -m smoke
