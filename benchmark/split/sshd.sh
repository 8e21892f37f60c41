#!/bin/sh
# SPDX-License-Identifier: GPL-2.0-only
# sshd.sh ADDRESS PORT PUBLIC-KEY
# Start an SSH server of the experiment's own, which lets the user visitor in by that key alone.
# It needs root for its sandbox, whose UID the experiment binds.
set -eu

root=/tmp/adelie-sshd
mkdir -p /run/sshd
mkdir -m 755 "$root"
install -d -m 700 -o visitor "$root/inbox"
ssh-keygen -q -t ed25519 -N '' -f "$root/host"
echo "restrict $3" >"$root/allowed"
chmod 644 "$root/allowed"

/usr/sbin/sshd -f /dev/null -h "$root/host" -o "ListenAddress $1:$2" -o "PidFile $root/pid" \
	-o "AuthorizedKeysFile $root/allowed" -o 'StrictModes no' -o 'DisableForwarding yes' \
	-o 'AuthenticationMethods publickey' -o 'AllowUsers visitor' \
	-o 'Subsystem sftp internal-sftp'

# It writes the file once it listens.
until [ -s "$root/pid" ]; do
	sleep 0.1
done
