ifeq ($(OS),Windows_NT)
PYTHON ?= python
BIN := .venv/Scripts
else
PYTHON ?= python3
BIN := .venv/bin
endif

# On Linux, torch comes with several gigabytes of CUDA libraries. `make CPU=1 ...` does without them.
ifeq ($(CPU),1)
export PIP_EXTRA_INDEX_URL := https://download.pytorch.org/whl/cpu
endif

.PHONY: book serve lab student test lint benchmark install clean

# Two jobs of one thread each are faster than one job of two.
book test: export OMP_NUM_THREADS = 1

book: .venv/.for-book  ## run every chapter and write the site to _build/html
	$(BIN)/jupyter-book build . --all

serve:  ## serve the built site at http://127.0.0.1:8000
	$(PYTHON) -m http.server 8000 --bind 127.0.0.1 --directory _build/html

lab: .venv/.for-book  ## open the chapters in JupyterLab
	$(BIN)/jupyter lab --notebook-dir=. book/welcome.ipynb

student: .venv/.for-book  ## write the chapters without their solutions to _build/student
	$(BIN)/python book/_ext/student.py _build/student

test: .venv/.for-test  ## unit tests, every chapter through papermill, and the built site in a browser
	$(BIN)/pytest --numprocesses 2 --dist loadgroup --no-loadscope-reorder

lint: .venv/.for-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

benchmark: .venv/.for-benchmark  ## training speed beside lightly's
	$(BIN)/python benchmarks/speed.py

install: .venv/.for-book

# What each target installs, from the extras of pyproject.toml. COVERS names the targets that it also serves.
.venv/.for-book: WANTED = -r requirements.txt
.venv/.for-lint: WANTED = -e ".[lint]"
.venv/.for-benchmark: WANTED = -e ".[benchmark]"
.venv/.for-test: WANTED = -e ".[book,lint,test,pretrained,hf,parquet,benchmark]"
.venv/.for-test: COVERS = book lint benchmark

.venv/.for-%: pyproject.toml requirements.txt
	@$(PYTHON) -c "import shutil, sys; sys.platform == 'linux' and not ('$(CPU)' == '1' or shutil.which('nvidia-smi')) and print('No NVIDIA GPU found. For a much smaller torch, stop now and add CPU=1 to this command.')"
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet $(WANTED)
	@$(BIN)/python -c "[open('.venv/.for-' + name, 'w') for name in '$* $(COVERS)'.split()]"

clean:
	$(PYTHON) -c "import shutil; shutil.rmtree('_build', ignore_errors=True)"
