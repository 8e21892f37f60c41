# SPDX-License-Identifier: GPL-2.0-only
# Paths are relative throughout, so the checkout's own may contain spaces.

BIN := .venv/bin
# A file's tests share a guest, so each file stays in one process.
PYTEST := $(BIN)/pytest --numprocesses=auto --maxprocesses=4 --dist=loadfile
LINTERS := lint-types lint-imports lint-kernel lint-python lint-rust lint-shell lint-licence
# The host's own, which the tests treat as a user's
TEST_PACKAGES := cpio g++ gcc git kmod lz4
LONGER_TEST_PACKAGES := chromium clang gdb libffi-dev lld openssl perl procps
LONGEST_TEST_PACKAGES := bc bison bubblewrap flex gcc-12 gcc-12-plugin-dev iproute2 libelf-dev \
	libssl-dev mmdebstrap openssh-client
SIDE_BY_SIDE = $(MAKE) --jobs --keep-going --output-sync

.PHONY: help setup setup-tests run archive reference check unit-tests lint test test-all test-firecracker $(LINTERS)
MAKEFLAGS += --no-print-directory

help:
	@echo 'make run       build, count what a call and a move cost, and draw the figures'
	@echo 'make test      the linters and the tests, those that boot guests included'
	@echo 'make check     the linters and the tests that need no guest'
	@echo 'make test-all  make test, plus the slow tests and the other kernels; PARTS="NAME..." runs some'
	@echo 'make test-firecracker FIRECRACKER_TREE=FOLDER  build that with the monitor, and boot it'
	@echo 'make archive   a checksummed archive of the last commit, for deposit; PACKAGES=yes adds all that it fetches'
	@echo 'make reference the figures and the numbers in the docs, from artifact/reference/'
	@echo 'make setup     install what is missing; the others do this first'

setup:
	@scripts/setup

setup-tests:
	@scripts/setup --tests $(TEST_PACKAGES)

run: setup
	$(BIN)/adelie bench --quick --counted IOCTL MOVE
	$(BIN)/adelie plot

reference: setup
	$(BIN)/python scripts/reference.py

archive: setup
	$(if $(filter-out yes no,$(PACKAGES)),$(error PACKAGES is yes or no, not $(PACKAGES)))
	@$(BIN)/python scripts/archive.py $(if $(filter yes,$(PACKAGES)),--packages)

check: setup-tests
	@$(SIDE_BY_SIDE) $(LINTERS) unit-tests

unit-tests:
	$(PYTEST) -q -m 'not (vm or shuffled or browser or drawn or checked or slow)'

# Building first shows progress, which pytest would swallow.
test: lint
	@scripts/setup --tests $(LONGER_TEST_PACKAGES)
	$(BIN)/adelie build vanilla kaslr fgkaslr-small split-small
	$(PYTEST) -m 'not (vm or slow)'
	$(PYTEST) -m 'vm and not (alone or slow)'
	$(BIN)/pytest -m 'alone and not slow'

test-all: setup-tests
	@scripts/setup --tests $(LONGER_TEST_PACKAGES) $(LONGEST_TEST_PACKAGES)
	@$(BIN)/python scripts/parts.py $(PARTS)

test-firecracker: setup-tests
	$(if $(FIRECRACKER_TREE),,$(error name a clone of Firecracker with FIRECRACKER_TREE=FOLDER))
	$(BIN)/pytest -m firecracker

lint: setup-tests
	@$(SIDE_BY_SIDE) $(LINTERS)

lint-python:
	$(BIN)/ruff check --quiet .
	$(BIN)/ruff format --quiet --diff .

lint-imports:
	$(BIN)/lint-imports --no-logo --no-cache

lint-types:
	$(BIN)/mypy

lint-kernel lint-rust lint-shell lint-licence:
	$(BIN)/python scripts/lint.py $(@:lint-%=%)
