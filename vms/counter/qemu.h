/* SPDX-License-Identifier: GPL-2.0-only */
/* What the plugins use of version 4 of QEMU's plugin interface. Debian ships no header for it. */
#ifndef QEMU_H
#define QEMU_H

#include <stddef.h>
#include <stdint.h>

#define INTERFACE_VERSION	4
#define NO_REGISTERS		0
#define READS_AND_WRITES	3

typedef uint64_t u64;
typedef u64 plugin_id;

struct block;
struct insn;

void qemu_plugin_register_vcpu_tb_trans_cb(plugin_id, void (*)(plugin_id, struct block *));
void qemu_plugin_reset(plugin_id, void (*)(plugin_id));

size_t qemu_plugin_tb_n_insns(const struct block *);
struct insn *qemu_plugin_tb_get_insn(const struct block *, size_t index);
u64 qemu_plugin_insn_vaddr(const struct insn *);
size_t qemu_plugin_insn_data(const struct insn *, void *to, size_t most);

typedef void callback(unsigned int cpu, void *data);

void qemu_plugin_register_vcpu_tb_exec_cb(struct block *, callback *, int registers, void *data);
void qemu_plugin_register_vcpu_insn_exec_cb(struct insn *, callback *, int registers, void *data);
void qemu_plugin_register_vcpu_mem_cb(struct insn *,
				      void (*)(unsigned int cpu, uint32_t kind, u64 at, void *),
				      int registers, int accesses, void *data);

/*
 * These are not of that interface. Where CPUs share a thread, QEMU 10.0 tells a callback which
 * CPU translated its block, and not which one runs it. Its inline counters err in the same way.
 */
extern __thread void *current_cpu __attribute__((tls_model("initial-exec")));
void *qemu_get_cpu(int index);

#endif
