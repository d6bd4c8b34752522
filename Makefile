# make run [ARGS='-m model.gguf']   build nkeep for this machine and open it
# make install [PREFIX=~/.local]    build it, and install it with its man page and completions
# make dist                         write an archive that runs on other machines, under dist/
# make test [ARGS=filter]           run the tests
# make lint                         check formatting, and run clippy
# make bench ARGS=model.gguf        time nkeep beside its peers; BENCH=name picks another benchmark
# make build                        only build target/release/nkeep
#
# GPU=cuda|rocm|vulkan|metal|none overrides the back end that scripts/detect-gpu.sh finds.

ifndef GPU
GPU := $(shell scripts/detect-gpu.sh)
endif
ifeq ($(filter $(GPU),cuda rocm vulkan metal none),)
$(error GPU=$(GPU) is unknown; use cuda, rocm, vulkan, metal or none)
endif

# Every target uses the same profile, features and flags, so that llama.cpp is compiled once.
FEATURES := $(if $(filter none,$(GPU)),,--features $(GPU))
CARGO_FLAGS := --release --locked $(FEATURES) $(CARGO_ARGS)

# This also builds llama.cpp with all of this CPU's instructions.
ifeq ($(findstring target-cpu=,$(RUSTFLAGS)),)
override RUSTFLAGS += -C target-cpu=native
endif
# On musl, Rust links statically by default, and then the build cannot load libclang.
ifneq ($(wildcard /etc/alpine-release),)
override RUSTFLAGS += -C target-feature=-crt-static
endif
export RUSTFLAGS

# llama.cpp takes this variable as a sign of a distribution's build, and drops SIMD.
unexport SOURCE_DATE_EPOCH

# rustup and the GPU toolkits install here, and may not be on the PATH yet.
export PATH := $(PATH):$(HOME)/.cargo/bin:$(or $(CUDA_PATH),/usr/local/cuda)/bin:/opt/cuda/bin:$(or $(ROCM_PATH),/opt/rocm)/bin

# `env` makes old versions of make, such as macOS's, search the PATH that is set above.
CARGO := env cargo

PREFIX ?= $(HOME)/.local
# Not every shell expands the ~ of PREFIX=~/folder.
DEST := $(DESTDIR)$(patsubst ~/%,$(HOME)/%,$(PREFIX))
NKEEP := $(or $(CARGO_TARGET_DIR),target)/release/nkeep

# CMake keeps a failed configuration, so a second try needs a clean start.
EXPLAIN_GPU_FAILURE = { printf '%s\n' '' 'The build with the GPU back end $(GPU) failed; the cause is above.' \
	'  To go on with the CPU alone:  make $(or $(MAKECMDGOALS),run) GPU=none' \
	'  To try again after a fix:     cargo clean --release -p llama-cpp-sys-2 && make $(or $(MAKECMDGOALS),run) GPU=$(GPU)' \
	>&2; exit 1; }

.PHONY: run build install dist test lint bench screenshots programs deps

run: build
	$(CARGO) run --quiet $(CARGO_FLAGS) -- $(ARGS)

build: deps
	@$(CARGO) build $(CARGO_FLAGS) $(if $(FEATURES),|| $(EXPLAIN_GPU_FAILURE))

install: build
	mkdir -p "$(DEST)/bin"
	install -m 755 "$(NKEEP)" "$(DEST)/bin/nkeep"
	scripts/install-manual.sh "$(NKEEP)" "$(DEST)"
	@echo "Installed $(DEST)/bin/nkeep"
	@case ":$$PATH:" in *":$(DEST)/bin:"*) ;; *) echo "Add $(DEST)/bin to your PATH to run it by name" ;; esac

dist:
	@scripts/install-deps.sh
	scripts/dist.sh

test: deps
	$(CARGO) test $(CARGO_FLAGS) $(ARGS)

lint: deps
	$(CARGO) fmt --check
	$(CARGO) clippy $(CARGO_FLAGS) --all-targets -- -D warnings

bench: deps
	$(CARGO) bench --locked $(FEATURES) --bench $(or $(BENCH),waiting) -- $(ARGS)

screenshots: deps
	scripts/screenshot.sh $(ARGS)

# Lists what it built, for scripts/gpu-check.sh.
programs: deps
	$(CARGO) build $(CARGO_FLAGS) --message-format json --bins --test it --bench waiting --example random_model

deps:
	@scripts/install-deps.sh
	@echo "GPU back end: $(GPU) (set GPU=cuda, rocm, vulkan, metal or none to change it)" >&2
