#!/busybox sh
# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=dash disable=SC2016
#
# A microVM's init. Each scene is a shell of its own. What it printed, the probe's
# log and the kernel's log follow its name, and the tests judge them.

/busybox mkdir -p /bin /proc /sys
/busybox --install -s /bin
export PATH=/bin:/ PROBE=/proc/split_probe
export UIDS=/sys/kernel/split/hdn_uid_list INTERFACES=/sys/kernel/split/hdn_napi_if_list
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mknod -m 666 /dev/null c 1 3
echo 0 >/proc/sys/kernel/panic_on_oops
echo 1 >/sys/module/printk/parameters/console_no_auto_verbose
dmesg -n 1

scene() {
	echo "== $1"
	sh -c "$2" 2>&1
	echo "status $?"
	cat /proc/split_log 2>/dev/null
	dmesg -c | sed 's/^/kernel /'
} >>/out

BIND='echo 1 >/proc/self/split_harden;'
# try TEXT FILE: write once, and print the error or "ok".
TRY='try() { printf "$1" | dd bs=8k iflag=fullblock status=none 2>&1 >"$2" && echo ok; };'

both() {
	scene "unbound $1" "$2"
	if [ -e "$UIDS" ]; then
		scene "bound $1" "$BIND $2"
	fi
}

bugs() {
	for command in 'leak 0' 'leak 1' 'leak 2' 'recurse 2500' 'recurse 6000' 'masked 2500' \
		'allocate 12500' 'call 0' 'call 1' 'call 2' 'filter 0'; do
		both "$command" "echo $command >$PROBE"
	done
	for command in 'recurse 0' 'masked 0' 'allocate 40000' 'call 3' 'call 4' 'call 5' 'call 6'; do
		scene "bound $command" "[ ! -e $UIDS ] || { $BIND }; echo $command >$PROBE"
	done
}

entries() {
	both enter "actor enter; read32 <$PROBE"
	both protection 'echo protection 0 >$PROBE'
	both ring 'actor ring'
	scene 'late ring' 'actor ring late'
	both sample 'echo sample 1 >$PROBE; end=$(($(date +%s) + 3))
		while [ "$(date +%s)" -lt $end ]; do
			cp /busybox /copy; ls -lR /proc/self/ /sys/class | sort >/dev/null; rm /copy
		done 2>/dev/null; echo sample 0 >$PROBE'
}

processes() {
	scene 'unbound show' 'actor show'
	scene thread 'actor thread'
	scene inherit "$BIND"' (actor show); actor as 1000 actor show
		cp /actor /setuid; chmod 4755 /setuid; actor as 1000 setuid show; exec actor show'
	scene unbind "$TRY $BIND"' for text in 0 "0\n" -1 2 n 00 "1 0" "\n" 10000000000; do
		try "$text" /proc/$$/split_harden; done
		: >/proc/$$/split_harden; echo >$UIDS; echo >$INTERFACES; actor show'
	scene owner 'actor as 1000 sleep 9 & sleep 0.3; file=/proc/$!/split_harden
		actor as 1001 cat $file; actor as 1001 sh -c "echo 1 >$file"; cat $file
		actor as 1000 sh -c "echo 1 >$file; cat $file"; kill $!'
	scene kthread "$TRY"' try 1 /proc/2/split_harden'
}

users() {
	scene uids 'actor as 1000 sleep 9 & sleep 0.3; echo 1000 >$UIDS; cat /proc/$!/split_harden
		kill $!; actor as 1000 actor show; actor as 1001 actor show
		actor effective 1000 actor as 0 actor show; actor show'
	scene 'bad uids' "$TRY"' echo 7 8 >$UIDS
		for text in "9 x" -1 4294967295 4294967296 1.5 0x10 "9\0 10" "$(seq 129)" "$(seq 2000)"
		do try "$text" $UIDS; done; actor as 1000 sh -c "echo >$UIDS"; cat $UIDS'
	scene 'uid lines' 'for lines in "9 x 10" "x 9"; do
		for line in $lines; do echo $line; done >$UIDS 2>/dev/null; cat $UIDS; done'
	scene 'uid edits' "$TRY"' try "\357\273\2775,6\r\n5\t4\r\n" $UIDS; echo 3 >>$UIDS; cat $UIDS
		echo 1000 >$UIDS; actor as 1000 sleep 9 & sleep 0.3; echo >$UIDS
		echo "$(cat $UIDS) $(cat /proc/$!/split_harden)"; kill $!; actor as 1000 actor show'
}

interfaces() {
	receive='for how in 0 1 2; do echo receive $how >$PROBE; done'
	scene 'other interface' "echo lo >$INTERFACES; $receive"
	scene interface "echo probe0 >>$INTERFACES; $receive"
	scene 'bad interfaces' "$TRY"' try "lo eth9" $INTERFACES; try "$(seq -s x 40)" $INTERFACES
		actor as 1000 sh -c "echo >$INTERFACES"; cat $INTERFACES'
	scene renamed 'ip link set probe0 name other0; cat $INTERFACES'
	scene unlisted "echo >$INTERFACES; $receive"
}

scene boot true
scene 'bound load' "[ ! -e $UIDS ] || { $BIND }; insmod /split_probe.ko"
if [ -e "$UIDS" ]; then
	entries
	processes
	users
	interfaces
fi
bugs
scene end 'echo alive'
cat /out

# The kernel does not survive this, so it comes last.
echo '== runaway'
sleep 1
dmesg -n 7
sh -c "echo recurse 0 >$PROBE"
reboot -f
