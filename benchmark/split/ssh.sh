#!/bin/sh
# SPDX-License-Identifier: GPL-2.0-only
# ssh.sh key | ssh.sh login ADDRESS PORT TIMES | ssh.sh copy ADDRESS PORT KIB
# On the client: make a key, or time logins or one copy.
set -eu

root=/tmp/adelie-ssh
if [ "$1" = key ]; then
	rm -rf "$root"
	mkdir -m 700 "$root"
	ssh-keygen -q -t ed25519 -N '' -f "$root/key"
	exec cat "$root/key.pub"
fi

# The default exchange takes an emulator seconds, none of them in the kernel.
use=$1 server=visitor@$2 amount=$4
set -- -F /dev/null -i "$root/key" -o "Port $3" -o 'BatchMode yes' -o 'LogLevel ERROR' \
	-o 'StrictHostKeyChecking accept-new' -o "UserKnownHostsFile $root/known" \
	-o 'KexAlgorithms curve25519-sha256'

if [ "$use" = copy ]; then
	head -c "${amount}K" /dev/urandom >"$root/file"
	start=$(date +%s%6N)
	scp -q "$@" "$root/file" "$server:/tmp/adelie-sshd/inbox/copy" </dev/null
else
	start=$(date +%s%6N)
	for _ in $(seq "$amount"); do
		ssh "$@" "$server" true </dev/null
	done
fi
echo "microseconds $(($(date +%s%6N) - start))"
