#!/bin/sh
# SPDX-License-Identifier: GPL-2.0-only
# sshd.sh ADDRESS PORT PUBLIC-KEY
# Start an SSH server of the experiment's own, which lets root in by that key alone.
set -eu

root=/tmp/adelie-sshd
mkdir -p /run/sshd
mkdir -m 700 "$root"
ssh-keygen -q -t ed25519 -N '' -f "$root/host"
echo "$3" >"$root/allowed"

/usr/sbin/sshd -f /dev/null -h "$root/host" -o "ListenAddress $1:$2" -o "PidFile $root/pid" \
	-o "AuthorizedKeysFile $root/allowed" -o 'StrictModes no' -o 'DisableForwarding yes' \
	-o 'AuthenticationMethods publickey' -o 'Subsystem sftp internal-sftp'

# It writes the file once it listens.
until [ -s "$root/pid" ]; do
	sleep 0.1
done
