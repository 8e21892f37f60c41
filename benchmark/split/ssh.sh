#!/bin/sh
# SPDX-License-Identifier: GPL-2.0-only
# ssh.sh key MIB | ssh.sh time ADDRESS PORT LOGINS
# On the client: make a key and a file to copy, or time logins and one copy in microseconds.
set -eu

root=/tmp/adelie-ssh
if [ "$1" = key ]; then
	rm -rf "$root"
	mkdir -m 700 "$root"
	ssh-keygen -q -t ed25519 -N '' -f "$root/key"
	head -c "$2M" /dev/urandom >"$root/file"
	exec cat "$root/key.pub"
fi

# The default exchange takes an emulator seconds, none of them in the kernel.
server=visitor@$2 logins=$4
set -- -F /dev/null -i "$root/key" -o "Port $3" -o 'BatchMode yes' -o 'LogLevel ERROR' \
	-o 'StrictHostKeyChecking accept-new' -o "UserKnownHostsFile $root/known" \
	-o 'KexAlgorithms curve25519-sha256'

start=$(date +%s%6N)
for _ in $(seq "$logins"); do
	ssh "$@" "$server" true </dev/null
done
middle=$(date +%s%6N)
scp -q "$@" "$root/file" "$server:/tmp/adelie-sshd/inbox/copy" </dev/null
end=$(date +%s%6N)

echo "login $(((middle - start) / logins))"
echo "copy $((end - middle))"
