// SPDX-License-Identifier: GPL-2.0-only
/*
 * A QEMU plugin that counts the phases of a boot with one CPU.
 *
 *	-plugin phases.so,counts=PATH
 *
 * Each write to the port of the marks adds a line to PATH: so far, the ordinary instructions,
 * the steps of repeated ones, and those for which KVM would leave the guest.
 */
#include <inttypes.h>
#include <stdio.h>

#include "qemu.h"
#include "x86.h"

#define MARK	"\xe6\xe9"

static u64 ordinary, steps, exits;
static FILE *counts;

static void ran(unsigned int unused, void *instructions)
{
	ordinary += (uintptr_t)instructions;
}

static void happened(unsigned int unused, void *total)
{
	++*(u64 *)total;
}

static void marked(unsigned int unused, void *nothing)
{
	fprintf(counts, "%" PRIu64 " %" PRIu64 " %" PRIu64 "\n", ordinary, steps, exits);
	fflush(counts);
}

/* in, out, cpuid, rdmsr and wrmsr */
static bool leaves_guest(const uint8_t *code)
{
	code += code[0] == 0x66;
	return (code[0] & 0xf4) == 0xe4 ||
	       (code[0] == 0x0f && (code[1] == 0xa2 || code[1] == 0x30 || code[1] == 0x32));
}

static void translate(plugin_id id, struct block *block)
{
	size_t counted = 0;

	for (size_t i = 0; i < qemu_plugin_tb_n_insns(block); i++) {
		struct insn *insn = qemu_plugin_tb_get_insn(block, i);
		uint8_t code[16] = {};
		size_t size = qemu_plugin_insn_data(insn, code, sizeof(code));

		if (is_repeated(code, size))
			qemu_plugin_register_vcpu_insn_exec_cb(insn, happened, NO_REGISTERS, &steps);
		else if (!memcmp(code, MARK, 2))
			qemu_plugin_register_vcpu_insn_exec_cb(insn, marked, NO_REGISTERS, NULL);
		else if (leaves_guest(code))
			qemu_plugin_register_vcpu_insn_exec_cb(insn, happened, NO_REGISTERS, &exits);
		else
			counted++;
	}
	qemu_plugin_register_vcpu_tb_exec_cb(block, ran, NO_REGISTERS, (void *)counted);
}

int qemu_plugin_version = INTERFACE_VERSION;

int qemu_plugin_install(plugin_id id, const void *info, int argc, char **argv)
{
	if (argc == 1 && !strncmp(argv[0], "counts=", 7))
		counts = fopen(argv[0] + 7, "we");
	qemu_plugin_register_vcpu_tb_trans_cb(id, translate);
	return !counts;
}
