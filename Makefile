# For Linux and macOS. On Windows, run `pip install -e .` and the commands themselves.
PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
# The release that the tests are known to pass with. The package itself takes any from 2.11.
TORCH ?= torch==2.13.0
folder = $(if $(2),--$(1) "$(2)")

.PHONY: demo test oldest lint api notebook benchmarks gpu-check
# A half-made environment must not pass for a whole one.
.DELETE_ON_ERROR:

demo: .venv/core
	mkdir -p demo
	cd demo && "$(BIN)/pipeline" build --subset genre
	cd demo && "$(BIN)/train" run --init builtin --steps 40 --set valid_every=20
	cd demo && "$(BIN)/train" generate --genre folk --instrument violin -n 4
	cd demo && "$(BIN)/train" generate --accompany ../docs/ode-to-joy.abc --instrument alto,tenor,bass

test: .venv/dev
	"$(BIN)/pytest" -q -n auto --maxprocesses 8 --dist loadfile

oldest: .venv/core
	.ci/oldest "$(BIN)/python"

lint: .venv/dev
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy"
	"$(BIN)/lint-imports"

api: .venv/core
	"$(BIN)/python" docs/make_api.py

notebook: .venv/core
	"$(BIN)/python" docs/make_notebook.py

# make benchmarks CORPUS=DIR LAKH=DIR ... runs those whose collections are given. SMALL=1 needs none.
benchmarks: .venv/benchmark
	"$(BIN)/python" -m benchmarks $(if $(SMALL),--small) $(call folder,out,$(OUT)) \
	  $(call folder,corpus,$(CORPUS)) $(call folder,lakh,$(LAKH)) $(call folder,genres,$(GENRES)) \
	  $(call folder,asap,$(ASAP)) $(call folder,groove,$(GROOVE)) $(call folder,jsb,$(JSB)) $(call folder,hymns,$(HYMNS)) \
	  $(call folder,pop909,$(POP909)) $(call folder,when-in-rome,$(WHEN_IN_ROME)) $(call folder,emopia,$(EMOPIA))

gpu-check: .venv/core
	"$(BIN)/python" -m benchmarks.gpu_check $(call folder,dataset,$(DATASET))

.venv/pyvenv.cfg:
	@"$(PYTHON)" -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or later is needed. Name one: make PYTHON=python3.12 $(MAKECMDGOALS)")'
	"$(PYTHON)" -m venv .venv
	"$(BIN)/pip" install -q --upgrade pip

.venv/core: pyproject.toml .venv/pyvenv.cfg
	"$(BIN)/pip" install -q $(TORCH) -e .
	touch $@

.venv/dev .venv/benchmark: pyproject.toml .venv/pyvenv.cfg
	"$(BIN)/pip" install -q $(TORCH) -e ".[$(@F),studio]"
	touch $@ .venv/core
