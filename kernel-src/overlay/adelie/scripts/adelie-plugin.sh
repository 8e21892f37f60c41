#!/bin/sh
# SPDX-License-Identifier: GPL-2.0-only
#
# adelie-plugin.sh SRCTREE PLUGIN CC...
#
# Print the path of an Adelie plugin that the compiler can load. A plugin fits
# one build of GCC, so if PLUGIN does not, compile one and keep it.
set -eu

sources=$1/scripts/gcc-plugins
shipped=$2
shift 2

if "$@" -fplugin="$shipped" -E -xc /dev/null >/dev/null 2>&1; then
	echo "$shipped"
	exit
fi

headers=$("$@" -print-file-name=plugin)/include
if [ ! -e "$headers/plugin-version.h" ]; then
	echo "$* has no headers for plugins: install gcc-$("$@" -dumpversion)-plugin-dev" >&2
	exit 1
fi

if [ "$(id -u)" = 0 ]; then
	folder=/var/cache/adelie-plugin
else
	folder=${XDG_CACHE_HOME:-$HOME/.cache}/adelie-plugin
fi
key=$(cat "$headers/plugin-version.h" "$sources"/adelie_* "$sources/gcc-common.h" | sha256sum)
plugin=$folder/${key%% *}/adelie_plugin.so

if [ ! -e "$plugin" ]; then
	mkdir -p "${plugin%/*}"
	"$@" -xc++ -shared -fPIC -O1 -w -fno-rtti -fno-exceptions -DPLUGIN_VERSION='"rebuilt"' \
		-I"$headers" -o "$plugin.$$" "$sources/adelie_plugin.c" >&2
	mv "$plugin.$$" "$plugin"
fi
echo "$plugin"
