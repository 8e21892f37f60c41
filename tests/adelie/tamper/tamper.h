/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef TAMPER_H
#define TAMPER_H

#include <linux/debugfs.h>

/* What adelie_target.ko offers. Each is reached through its wrapper. */
unsigned long target_where(void);
unsigned long target_stack(void);
long target_sum(long a, long b, long c, long d, long e, long f, long g);
long target_variadic(int count, ...);
void target_leave_secret(unsigned long secret);
bool target_finds_secret(unsigned long secret);
void target_forge_frame(void (*where_to)(void));
long target_nest(long (*inner)(void));

void tamper_marker(void);
int tamper_scan(const char __user *text, size_t size, const char *format, ...);
void tamper_add_peek_files(struct dentry *dir);
void tamper_add_overwrite_files(struct dentry *dir);

#define TAMPER_FILE(name) \
	static const struct file_operations name##_fops = { .write = name##_write }

#endif
