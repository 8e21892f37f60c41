// SPDX-License-Identifier: GPL-2.0-only
/*
 * kfunc MODULE ID TIMES
 *
 * Run a BPF program that calls the module's function of that BTF ID with 1000, so
 * many times, a millisecond apart. Print each result.
 */
#include <err.h>
#include <linux/bpf.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static int bpf(int command, union bpf_attr *attr)
{
	return syscall(SYS_bpf, command, attr, sizeof(*attr));
}

static int open_btf(const char *module)
{
	union bpf_attr next;

	memset(&next, 0, sizeof(next));
	for (; !bpf(BPF_BTF_GET_NEXT_ID, &next); next.start_id = next.next_id) {
		char name[64] = "";
		struct bpf_btf_info info = { .name = (uintptr_t)name, .name_len = sizeof(name) };
		union bpf_attr attr;
		int fd;

		memset(&attr, 0, sizeof(attr));
		attr.btf_id = next.next_id;
		fd = bpf(BPF_BTF_GET_FD_BY_ID, &attr);
		attr.info.bpf_fd = fd;
		attr.info.info_len = sizeof(info);
		attr.info.info = (uintptr_t)&info;
		if (!bpf(BPF_OBJ_GET_INFO_BY_FD, &attr) && !strcmp(name, module))
			return fd;
		close(fd);
	}
	errx(1, "%s has no BTF", module);
}

int main(int argc, char **argv)
{
	static char log[65536];
	union bpf_attr attr;
	int program;

	if (argc != 4)
		errx(2, "usage: kfunc MODULE ID TIMES");

	const int btfs[] = { 0, open_btf(argv[1]) };
	const struct bpf_insn code[] = {
		{ BPF_ALU64 | BPF_MOV | BPF_K, BPF_REG_1, .imm = 1000 },
		{ BPF_JMP | BPF_CALL, 0, BPF_PSEUDO_KFUNC_CALL, .off = 1, .imm = atoi(argv[2]) },
		{ BPF_JMP | BPF_EXIT },
	};

	memset(&attr, 0, sizeof(attr));
	attr.prog_type = BPF_PROG_TYPE_SYSCALL;
	attr.prog_flags = BPF_F_SLEEPABLE;
	attr.insns = (uintptr_t)code;
	attr.insn_cnt = sizeof(code) / sizeof(*code);
	attr.license = (uintptr_t)"GPL";
	attr.fd_array = (uintptr_t)btfs;
	attr.log_buf = (uintptr_t)log;
	attr.log_size = sizeof(log);
	attr.log_level = 1;
	program = bpf(BPF_PROG_LOAD, &attr);
	if (program < 0)
		err(1, "%s", log);

	for (int left = atoi(argv[3]); left > 0; left--) {
		memset(&attr, 0, sizeof(attr));
		attr.test.prog_fd = program;
		if (bpf(BPF_PROG_TEST_RUN, &attr))
			err(1, "cannot run the program");
		printf("%d\n", attr.test.retval);
		usleep(1000);
	}
	return 0;
}
