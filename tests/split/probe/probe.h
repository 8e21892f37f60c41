/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef PROBE_H
#define PROBE_H

#include <linux/fs.h>
#include <linux/ptrace.h>

/* bugs.c. Each returns what it found, if it returns. */
long probe_leak(unsigned long kind);
long probe_recurse(unsigned long leave);
long probe_recurse_masked(unsigned long leave);
long probe_allocate(unsigned long bytes);
long probe_call(unsigned long kind);

/* net.c */
int probe_net_init(void);
void probe_net_exit(void);
long probe_receive(unsigned long how);
long probe_filter(unsigned long unused);

/* traces.c */
__printf(1, 2) void probe_log(const char *format, ...);
void probe_trace(const char *tag, struct pt_regs *interrupted);
ssize_t probe_read_log(struct file *file, char __user *buffer, size_t size, loff_t *offset);
long probe_sample(unsigned long on);

#endif
