#!/bin/sh
# SPDX-License-Identifier: GPL-2.0-only
# serve.sh PORT SIZE...
# Start Apache with one file of random bytes for each size, named after the size.
set -eu

export PORT="$1" ROOT=/tmp/adelie-apache
shift

umask 022
mkdir -p "$ROOT/www"
for size; do
	head -c "$size" /dev/urandom >"$ROOT/www/$size"
done

# The port is listening by the time that this returns.
exec /usr/sbin/apache2 -f "$(realpath "$(dirname "$0")")/httpd.conf" -k start
