PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
MANUAL := README.md CONTRIBUTING.md CHANGELOG.md LICENSE docs recipes/*/README.md sample_corpus/README.md \
	common/auricle/defaults.yaml tools/slurm_train.sbatch tested-versions.txt

# The folder goes through the environment unexpanded, so that any character in its name is safe.
export AURICLE_DEMO_DATA := $(value DATA)
unexport DATA

.PHONY: demo test test-slow compiled lint docs install

demo: $(INSTALLED)
	@$(BIN)/python tools/demo.py $${AURICLE_DEMO_DATA:+"--data_folder=$$AURICLE_DEMO_DATA"}

# Two tests run at a time, so a thread that waits must not spin.
PYTEST := OMP_WAIT_POLICY=passive $(BIN)/python -m pytest -n 2 --dist=worksteal

test: compiled
	$(PYTEST) -m "not slow"

test-slow: compiled
	$(PYTEST) -m slow

# The tests start hundreds of processes, which must not each compile the source, even where Python writes no caches.
compiled: $(INSTALLED)
	$(BIN)/python -m compileall -q common recipes tests

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy common/auricle tools benchmarks
	for recipe in recipes/*/; do MYPYPATH=$$recipe $(BIN)/mypy --explicit-package-bases $$recipe || exit 1; done
	PYTHONPATH=$$(printf '%s:' recipes/*/) $(BIN)/lint-imports

# The pages link to files all over the repository, so the site is built from a copy that keeps their places.
docs: $(INSTALLED)
	rm -rf build/manual && mkdir -p build/manual
	cp -r --parents $(MANUAL) build/manual
	$(BIN)/mkdocs build --strict

install: $(INSTALLED)

$(INSTALLED): requirements.txt setup.cfg tested-versions.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -r requirements.txt -c tested-versions.txt
	touch $@
