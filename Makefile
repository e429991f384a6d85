# A thin front for the presets in CMakePresets.json. Each target installs what it needs under .env/.

JOBS ?= $(shell scripts/jobs.sh)
PREFIX ?= $(HOME)/.local
PRECISION ?= fp32
FILES ?=
ARGS ?=

CMAKE := .env/build/bin/cmake
CTEST := .env/build/bin/ctest
CONFIGURE = $(CMAKE) --preset release --log-level WARNING
BUILD = $(CMAKE) --build --parallel $(JOBS) --preset
DEMO_RUN := runs/demo-$(PRECISION)

.NOTPARALLEL:
.PHONY: all demo bench bench-conditions bench-generation bench-loader bench-ops bench-plain-ops test test-pretrained test-asan test-tsan fuzz lint format install package gpu-bundle clean help configure local-program env-build env-bench env-judges env-lint

all: configure ## Build build/bin/ramet
	$(BUILD) release --target ramet_product

demo: ## Train a CNN on Fashion-MNIST and print its test accuracy (PRECISION=fp32 or bf16)
	@$(MAKE) --no-print-directory $(if $(shell nvidia-smi --list-gpus 2>/dev/null | grep ^GPU),all,local-program)
	scripts/fashion-mnist.sh datasets/fashion-mnist
	rm -rf "$(DEMO_RUN)"
	build/bin/ramet train configs/fashion-cnn.json --output "$(DEMO_RUN)" --set train.precision=$(PRECISION)

bench: all env-bench ## Time the workloads beside the newest PyTorch and JAX, and generation beside llama.cpp (ARGS=--help lists the options)
	.env/bench/bin/python bench/compare.py $(ARGS)
	$(if $(ARGS),,$(MAKE) bench-generation)

bench-generation: all env-judges ## Time generating text beside llama.cpp
	.env/judges/bin/python bench/generation.py $(ARGS)

bench-conditions: all ## Time steps on a busy machine and on real data, and watch memory over a long run
	scripts/fashion-mnist.sh datasets/fashion-mnist
	python3 bench/conditions.py $(ARGS)

bench-loader: configure ## Time the image loaders of one, two and eight replicas (ARGS=FOLDER for your own images)
	$(BUILD) release --target bench_loader
	build/bin/bench_loader $(ARGS)

bench-ops: all ## Time each op of the op table (ARGS=--benchmark_filter=conv2d for some)
	$(BUILD) release --target bench_ops
	build/bin/bench_ops --benchmark_min_time=0.1s $(ARGS)

bench-plain-ops: configure ## Time GPT-2 and a ResNet that are written in plain ops beside the built-in ones
	$(BUILD) release --target ramet_product plain_ops
	python3 bench/plain_ops.py $(ARGS)

test: configure env-judges ## Run every test
	$(BUILD) release
	$(CTEST) --preset release --parallel $(JOBS)
	.env/judges/bin/python -m pytest --numprocesses $(JOBS) --dist worksteal

test-pretrained: all env-judges ## Compare with published models, which it downloads (1.8 GB)
	.env/judges/bin/python -m pytest -m pretrained -s

test-asan: ## Run the C++ tests under AddressSanitizer and UndefinedBehaviorSanitizer
test-tsan: ## Run the C++ tests under ThreadSanitizer
test-asan test-tsan: test-%: env-build
	$(CMAKE) --preset $* --log-level WARNING
	$(BUILD) $*
	$(CTEST) --preset $* --parallel $(JOBS)

fuzz: all ## Fuzz each parser for five minutes (ARGS="60 csv npy" for other seconds and fewer parsers)
	@scripts/environment.sh tests/fuzz/environment.yml .env/fuzz
	cd tests/fuzz/instrumented && ../../../$(CMAKE) --preset fuzz --log-level WARNING
	$(CMAKE) --build build/fuzz --parallel $(JOBS)
	scripts/fuzz.sh $(ARGS)

lint: configure env-lint ## Check formatting, lint and check types (FILES="a.cpp b.py" for some files)
	.env/lint/bin/python scripts/lint.py --jobs $(JOBS) $(FILES)

format: env-lint ## Format the C++ and Python files (or FILES)
	.env/lint/bin/python scripts/lint.py --format $(FILES)

install: all ## Install the program, libraries, headers and CMake package in PREFIX (default ~/.local)
	$(CMAKE) --install build --prefix "$(patsubst ~/%,$(HOME)/%,$(PREFIX))"

package: all ## Pack that tree as build/ramet-VERSION-linux-ARCH.tar.gz, which works wherever it is unpacked
	cd build && ../.env/build/bin/cpack

gpu-bundle: env-build ## Pack build/ramet-gpu.tar, for the GPU check on an offline machine
	scripts/fashion-mnist.sh datasets/fashion-mnist
	python3 scripts/gpu_bundle.py build/ramet-gpu.tar $(ARGS)

clean: ## Remove build/; environments, data and runs stay
	rm -rf build

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "make %-16s %s\n", $$1, $$2 }' Makefile

configure: env-build
	@$(CONFIGURE) -DRAMET_CPU_LOCAL=OFF

local-program: env-build
	@test -f build/build.ninja || RAMET_CUDA=OFF $(CONFIGURE) -DRAMET_CPU_LOCAL=ON
	$(BUILD) release --target ramet_program

env-build:
	@scripts/environment.sh environment.yml .env/build

env-bench:
	@scripts/environment.sh bench/environment.yml .env/bench
	.env/bench/bin/python -m pip install --quiet --upgrade --root-user-action ignore torch numpy transformers peft jax optax

env-judges:
	@scripts/environment.sh tests/environment.yml .env/judges

env-lint:
	@scripts/environment.sh scripts/environment.yml .env/lint
