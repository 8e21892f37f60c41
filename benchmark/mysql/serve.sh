#!/bin/sh
# SPDX-License-Identifier: GPL-2.0-only
# serve.sh CACHE_MIB CONNECTIONS TABLES ROWS
# Start MariaDB with an empty data folder, and fill sysbench's tables. It asks
# for no password: only the client guest can reach it.
set -eu

ROOT=/tmp/adelie-mysql
SOCKET=$ROOT/socket
mkdir -p "$ROOT/data/sbtest"

setsid /usr/sbin/mariadbd --no-defaults --user=root --skip-grant-tables --skip-name-resolve \
	--datadir="$ROOT/data" --socket="$SOCKET" --pid-file="$ROOT/pid" \
	--innodb-buffer-pool-size="$1M" --max-connections=$(($2 + 10)) \
	--max-prepared-stmt-count=$((100 * $2 + 1000)) </dev/null >"$ROOT/log" 2>&1 &
server=$!

until grep -q 'ready for connections' "$ROOT/log" 2>/dev/null; do
	if ! kill -0 "$server" 2>/dev/null; then
		cat "$ROOT/log" >&2
		exit 1
	fi
	sleep 0.5
done

sysbench oltp_read_only --mysql-socket="$SOCKET" --tables="$3" --table-size="$4" \
	--threads="$(nproc)" --rand-seed=1 prepare

# Write everything now, and not during the first samples.
mariadb --no-defaults --socket="$SOCKET" \
	--execute="FLUSH TABLES $(seq -s , -f 'sbtest%g' "$3") FOR EXPORT" sbtest
