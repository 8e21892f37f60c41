#!/bin/sh
# SPDX-License-Identifier: GPL-2.0-only
#
# build.sh NAME PACKAGE.dsc OUT: unpack a source package here, and build it unchanged.
set -eu

name=$1 out=$3
link="-static-pie -Wl,-q"
dpkg-source --no-check --extract "$2" source
cd source

case $name in
bzip2)
	make CFLAGS=-O2 bzip2.o libbz2.a
	gcc -static-pie -Wl,-q -o "$out/bzip2" bzip2.o libbz2.a
	cp sample?.* "$out"
	;;
duktape)
	make -f Makefile.cmdline CCOPTS="-O2 -Isrc -Iexamples/cmdline -Iextras/print-alert \
		-DDUK_CMDLINE_PRINTALERT_SUPPORT $link"
	cp duk "$out/duktape"
	;;
lua)
	# Debian's Makefile wants libtool and readline. Its luaconf.h includes one header of its own.
	echo '#define DEB_HOST_MULTIARCH "x86_64-linux-gnu"' >src/lua5.4-deb-multiarch.h
	rm src/luac.c
	(cd src && gcc -O2 -DLUA_USE_POSIX -c ./*.c)
	gcc -static-pie -Wl,-q -o "$out/lua" src/*.o -lm
	;;
nginx)
	# Started as root, it looks up its workers' groups. A static program would load the host's
	# NSS modules for that, and with them another libc, which crashes.
	gcc -O2 -c -x c -o accounts.o - <<-'END'
		#include <nss.h>
		__attribute__((constructor)) static void use_only_files(void)
		{
			__nss_configure_lookup("passwd", "files");
			__nss_configure_lookup("group", "files");
			__nss_configure_lookup("initgroups", "files");
		}
	END
	./configure --with-cc-opt=-O2 --with-ld-opt="$link $PWD/accounts.o" \
		--without-http_rewrite_module --without-http_gzip_module
	# With exported symbols, a static PIE crashes as it starts.
	sed -i 's/-Wl,-E//' objs/Makefile
	make -f objs/Makefile binary
	cp objs/nginx "$out"
	;;
sqlite)
	./configure --disable-tcl
	make TCLSH_CMD=tclsh sqlite3.c shell.c
	gcc -O2 -DSQLITE_OMIT_LOAD_EXTENSION -c sqlite3.c shell.c
	gcc -static-pie -Wl,-q -o "$out/sqlite" shell.o sqlite3.o -lm
	cp sqlite3.c sqlite3.h sqlite3.o "$out"
	;;
testfixture)
	./configure --disable-shared CFLAGS=-O1
	make TCLSH_CMD=tclsh testfixture LIBTCL="-l:libtcl8.6.a -l:libz.a -lm" TLIBS="-l:libz.a -lm"
	cp -r testfixture test ext "$out"
	;;
esac
