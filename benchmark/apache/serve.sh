#!/bin/sh
# SPDX-License-Identifier: GPL-2.0-only
# serve.sh ADDRESSES PORT THREADS SIZE...
# Start Apache as www-data, on those addresses alone, with two processes of THREADS threads,
# and with one file of random bytes for each size, named after the size.
# Run it by its absolute path.
set -eu

export THREADS="$3" WORKERS=$((2 * $3)) ROOT=/tmp/adelie-apache
umask 022
mkdir -p "$ROOT/www"
install -d -o www-data "$ROOT/run"
cp "${0%/*}/httpd.conf" "$ROOT"
for address in $1; do
	echo "Listen $address:$2"
done >"$ROOT/listen.conf"

shift 3
for size; do
	head -c "$size" /dev/urandom >"$ROOT/www/$size"
done

# The port is listening by the time that this returns.
exec setpriv --reuid=www-data --regid=www-data --clear-groups --no-new-privs \
	/usr/sbin/apache2 -f "$ROOT/httpd.conf" -k start
