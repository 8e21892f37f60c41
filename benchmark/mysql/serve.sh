#!/bin/sh
# SPDX-License-Identifier: GPL-2.0-only
# serve.sh ADDRESS PASSWORD CACHE_MIB CONNECTIONS TABLES ROWS
# Start MariaDB as the user mysql with an empty data folder, and fill sysbench's tables.
# The network gets one account, sbtest, which can read those tables and nothing else.
set -eu
address=$1 password=$2
shift 2

ROOT=/tmp/adelie-mysql
SOCKET=$ROOT/socket
install -d -m 700 -o mysql "$ROOT" "$ROOT/data"
mariadbd="setpriv --reuid=mysql --regid=mysql --clear-groups --no-new-privs
	/usr/sbin/mariadbd --no-defaults --skip-name-resolve --skip-ssl --datadir=$ROOT/data"

# mariadb-install-db would add megabytes of help texts, which take an emulator long.
$mariadbd --bootstrap --skip-innodb --default-storage-engine=Aria --log-warnings=0 <<END
CREATE DATABASE sbtest;
CREATE DATABASE mysql;
USE mysql;
$(cat /usr/share/mariadb/mariadb_system_tables.sql)
FLUSH PRIVILEGES;
GRANT ALL ON *.* TO root@localhost IDENTIFIED VIA unix_socket;
GRANT SELECT ON sbtest.* TO sbtest IDENTIFIED BY '$password';
END

# shellcheck disable=SC2086 # a command and its arguments
setsid $mariadbd --bind-address="$address" --socket="$SOCKET" --pid-file="$ROOT/pid" \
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

sysbench oltp_read_only --mysql-socket="$SOCKET" --mysql-user=root --tables="$3" \
	--table-size="$4" --threads="$(nproc)" --rand-seed=1 prepare

# Write everything now, and not during the first samples.
mariadb --no-defaults --skip-ssl --socket="$SOCKET" --user=root \
	--execute="FLUSH TABLES $(seq -s , -f 'sbtest%g' "$3") FOR EXPORT" sbtest
