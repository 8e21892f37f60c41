#!/bin/sh
# SPDX-License-Identifier: GPL-2.0-only
# serve.sh PORT THREADS SIZE...
# Start Apache with two processes of THREADS threads, and with one file of random
# bytes for each size, named after the size. Run it by its absolute path.
set -eu

export PORT="$1" THREADS="$2" WORKERS=$((2 * $2)) ROOT=/tmp/adelie-apache
shift 2

umask 022
mkdir -p "$ROOT/www"
for size; do
	head -c "$size" /dev/urandom >"$ROOT/www/$size"
done

# The port is listening by the time that this returns.
exec /usr/sbin/apache2 -f "${0%/*}/httpd.conf" -k start
