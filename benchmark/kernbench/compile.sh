#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# compile.sh JOBS_PER_TWO_CPUS
# Compile every object afresh. Print how many there are, and the system time.
set -eu

cd kernbench/obj
find . -name '*.o' -delete
sync

TIMEFORMAT='system_seconds %3S'
{ time make --silent --jobs=$((($1 * $(nproc) + 1) / 2)) --file=../Makefile 2>&3; } 3>&2 2>&1
echo "objects $(find . -name '*.o' -size +0 | wc -l)"
