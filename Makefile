PYTHON ?= python3
UV := $(if $(shell command -v uv),uv,.uv/bin/uv)
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: install lock upgrade demo eval-flicker eval-table2 study bench gpu test test-slow lint smoke blender bpy test-integrations

install: $(INSTALLED)

# Python starts outside the checkout, where pyenv would insist on the version in .python-version.
.uv/bin/uv:
	@home="$$PWD/.uv"; cd /; $(PYTHON) -m pip install --quiet --target "$$home" uv \
		|| { $(PYTHON) -m venv "$$home" && "$$home/bin/pip" install --quiet uv; } \
		|| { echo "Could not get uv; install it, or give $(PYTHON) its pip (Debian: python3-pip)." >&2; exit 1; }

# uv finds the Python that .python-version names, or fetches it.
.venv/pyvenv.cfg: .python-version | $(filter .uv/%,$(UV))
	$(UV) venv --quiet --clear --seed .venv

$(INSTALLED): .venv/pyvenv.cfg pyproject.toml requirements.lock | $(filter .uv/%,$(UV))
	$(UV) pip install --quiet --compile-bytecode --python .venv --requirement requirements.lock --editable .
	touch $@

# Run this after changing the dependencies in pyproject.toml.
lock: | $(filter .uv/%,$(UV))
	$(UV) pip compile --quiet --universal --extra dev --no-annotate --custom-compile-command "make lock" \
		pyproject.toml --output-file requirements.lock $(LOCK_OPTIONS)

# Moves every library to its latest release, and runs the tests on those.
upgrade:
	$(MAKE) lock LOCK_OPTIONS=--upgrade
	$(MAKE) test test-slow

demo: install
	$(BIN)/c2r demo

# Each of these may be given, as in `make eval-flicker FOOTAGE=my-videos`. BRIDGES may list several folders.
export FOOTAGE PAIRS LOOK CONFIG DEMO RENDERS PROMPT
SCALE ?= mini
OWN = $${FOOTAGE:+--footage "$$FOOTAGE"} $${CONFIG:+--config "$$CONFIG"}

eval-flicker: install
	@$(BIN)/c2r experiment flicker --scale $(SCALE) $(OWN) $${PAIRS:+--pairs "$$PAIRS"} $${LOOK:+--look "$$LOOK"} \
		$(if $(BRIDGES),--bridges $(BRIDGES))

# As in `make eval-table2 RENDERS=my-renders MODELS="vace-1.3b runs/mine/model"`. OPTIONS may hold `--device cpu`.
eval-table2: install
	@$(BIN)/c2r eval methods --controls "$${RENDERS:?give RENDERS=FOLDER}" --output runs/table2 \
		$(if $(MODELS),--models $(MODELS)) $${PROMPT:+--prompt "$$PROMPT"} $(OPTIONS)

study: install
	@$(BIN)/c2r experiment study $(OWN)

# As in `make bench ROWS=gpu`, or `make bench DEMO=runs/mine`.
bench: install
	$(BIN)/python -m benchmarks.speed $(ROWS) $${DEMO:+--demo "$$DEMO"}

# The GPU rows, the most important first, and then the GPU tests.
gpu: install
	$(BIN)/python -m benchmarks.speed gpu; rows=$$?; $(BIN)/pytest -n 4 -m gpu tests/gpu && exit $$rows

test: lint
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadfile -m "not slow"

test-slow: install
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadfile -m slow

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

smoke: install
	HF_HUB_OFFLINE=1 $(BIN)/pytest -m smoke

blender: install
	mkdir -p dist
	$(BIN)/python -m zipfile -c dist/c2r-blender.zip integrations/blender/LICENSE \
		integrations/blender/extension/*.py integrations/blender/extension/*.toml

BPY_VENV ?= .venv-bpy
export BPY_VENV

# Blender as a Python module, on the Python that integrations/blender/.python-version names.
bpy: | $(filter .uv/%,$(UV))
	$(UV) venv --quiet --allow-existing --no-project --directory integrations/blender "$(abspath $(BPY_VENV))"
	$(UV) pip install --quiet --upgrade --python "$(BPY_VENV)" bpy pytest

# The ComfyUI tests are skipped unless COMFYUI names a checkout.
test-integrations: blender bpy
	"$(BPY_VENV)/bin/pytest" integrations/blender/tests
	$(BIN)/pytest integrations/comfyui/tests
