# SPDX-License-Identifier: GPL-2.0-only
# Paths are relative throughout, so the checkout's own may contain spaces.

BIN := .venv/bin
# A file's tests share a guest, so each file stays in one process.
PYTEST := $(BIN)/pytest --numprocesses=auto --maxprocesses=4 --dist=loadfile
LINTERS := lint-types lint-imports lint-kernel lint-python lint-rust lint-shell lint-licence
SIDE_BY_SIDE = $(MAKE) --jobs --keep-going --output-sync

.PHONY: help setup run archive reference check unit-tests lint test test-all $(LINTERS)
MAKEFLAGS += --no-print-directory

help:
	@echo 'make run       build, run two quick experiments, and draw their figures'
	@echo 'make test      the linters and the tests, those that boot guests included'
	@echo 'make check     the linters and the tests that need no guest'
	@echo 'make test-all  make test, plus the slow tests and the other kernels'
	@echo 'make archive   a checksummed archive of the last commit, for deposit'
	@echo 'make reference the figures and the numbers in the docs, from artifact/reference/'
	@echo 'make setup     install what is missing; the others do this first'

setup:
	@scripts/setup

run: setup
	$(BIN)/adelie build vanilla kaslr
	$(BIN)/adelie bench --quick IOCTL APACHE
	$(BIN)/adelie plot

reference: setup
	$(BIN)/python scripts/reference.py

archive:
	@scripts/archive

check: setup
	@$(SIDE_BY_SIDE) $(LINTERS) unit-tests

unit-tests:
	$(PYTEST) -q -m 'not (vm or shuffled or browser or drawn or slow)'

# Building first shows progress, which pytest would swallow.
test: lint
	@scripts/setup chromium clang gdb git lld procps
	$(BIN)/adelie build vanilla kaslr fgkaslr-small split-small
	$(PYTEST) -m 'not (vm or slow)'
	$(PYTEST) -m 'vm and not (alone or slow)'
	$(BIN)/pytest -m 'alone and not slow'

test-all: lint
	@scripts/setup bubblewrap chromium clang gdb git lld procps tcl8.6-dev $$(sed /^#/d tests/remote/packages.txt)
	$(BIN)/adelie build vanilla pic kaslr kaslr-debug fgkaslr fgkaslr-small
	$(BIN)/adelie build unsplit split hardened split-small
	$(BIN)/pytest

lint: setup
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
