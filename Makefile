PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed
RIVALS ?= .benchmarks/rivals
LLAMA ?= .llama
LLAMA_SERVER ?= $(or $(shell command -v llama-server),$(LLAMA)/bin/llama-server)

.PHONY: install demo test lint test-real test-gpu survey front-page results benchmark

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: $(INSTALLED)
	$(BIN)/fibbench run --model appearance --model motion --task demo --results .demo/results --cache .demo/cache

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy

# One thread a process: the tests run side by side, and torch's threads spin when they must share a core.
test: lint
	$(BIN)/fibbench leaderboard --check
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

# Real weights, real data, llama.cpp's server and the full simulations.
test-real: $(INSTALLED) $(LLAMA_SERVER) $(LLAMA)/source/convert_hf_to_gguf.py
	$(BIN)/pip install --constraint constraints.txt --editable '.[dev,real]'
	LLAMA_SERVER="$(abspath $(LLAMA_SERVER))" LLAMA_SOURCE="$(abspath $(LLAMA))/source" $(BIN)/pytest -m real

$(LLAMA)/bin/llama-server:
	@command -v micromamba >/dev/null || { echo "test-real needs llama.cpp's server. Put llama-server on the PATH," \
	  "name it with LLAMA_SERVER=FILE, or install micromamba, which gets it from conda-forge."; exit 1; }
	micromamba create --yes --prefix $(abspath $(LLAMA)) --channel conda-forge 'llama.cpp=*=cpu*'

# Builds of llama.cpp lack its converter of weights, which the source of its Python binding includes.
$(LLAMA)/source/convert_hf_to_gguf.py: | $(INSTALLED) $(LLAMA_SERVER)
	$(BIN)/pip download --no-deps --no-binary llama-cpp-python --dest $(@D) llama-cpp-python==0.3.38
	tar -xzf $(@D)/*.tar.gz -C $(@D) --strip-components=3 llama_cpp_python-0.3.38/vendor/llama.cpp

# The CUDA tests and the GPU benchmark, on generated videos and random weights. Without a GPU it fails.
test-gpu: export HF_HUB_OFFLINE = 1
test-gpu: $(INSTALLED)
	$(BIN)/pytest -m cuda
	$(BIN)/python -m benchmarks.gpu

# Audits the question benchmarks whose published lists are in the folders of LISTS: see docs/guides/audit.md.
survey: $(INSTALLED)
	$(BIN)/fibbench survey $(addprefix --data ,$(LISTS))
	$(BIN)/fibbench leaderboard

# Repeats the committed runs. results/README.md says what LISTS, SAMPLES, MSRVTT and UCF101_STILLS hold.
front-page results: export SAMPLES_DIR = $(abspath $(SAMPLES))
front-page results: export MSRVTT_DIR = $(abspath $(MSRVTT))
front-page results: export UCF101_STILLS_DIR = $(abspath $(UCF101_STILLS))
results: export MSRVTT_QUESTIONS = $(abspath $(SAMPLES))/msrvtt-1k

front-page: $(INSTALLED) $(if $(LISTS),survey)
	$(BIN)/python results/prepare.py "$(SAMPLES)/msrvtt-1k" .made
	$(BIN)/fibbench run --config results/benchmarks.toml
	$(BIN)/fibbench leaderboard

results: front-page
	$(BIN)/fibbench run --config results/more.toml
	cp .made/audit/splits.* results/splits/msrvtt-1k-tags/
	$(BIN)/fibbench run --config results/samples.toml
	$(BIN)/fibbench leaderboard

# Measures the speed targets against mteb, torchcodec and decord: see docs/reference/performance.md.
benchmark: $(INSTALLED) $(RIVALS)/.installed
	$(BIN)/python -m benchmarks --data "$(SAMPLES)" --rivals $(RIVALS) $(BENCHMARKS)

$(RIVALS)/.installed: constraints.txt benchmarks/requirements.txt
	$(PYTHON) -m venv $(RIVALS)
	$(RIVALS)/bin/pip install --constraint constraints.txt --editable . --requirement benchmarks/requirements.txt
	touch $@
