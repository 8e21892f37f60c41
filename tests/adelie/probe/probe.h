/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef _PROBE_H
#define _PROBE_H

#include <linux/types.h>

/* Call @fn as the kernel would: through its address, and so through its wrapper. */
#define VIA_POINTER(fn)			\
({					\
	typeof(&fn) __fn = fn;		\
					\
	OPTIMIZER_HIDE_VAR(__fn);	\
	__fn;				\
})

struct dentry;

struct feature {
	const char *name;
	bool (*works)(void);
};

/* features.c; ends with an empty one */
extern const struct feature features[];

/* probe.c */
unsigned long probe_where(void);
long (*probe_own_address_of_sum(void))(long a, long b);

/* keys.c */
void probe_add_key_files(struct dentry *dir);

/* returns.c */
void probe_add_return_files(struct dentry *dir);

/* stacks.c */
void probe_add_stack_files(struct dentry *dir);

/* assembly.S */
long probe_asm_square(long n);
long probe_asm_second(long first, long second);
long probe_asm_eighth(long a, long b, long c, long d, long e, long f, long g, long h);

/* In features.c, for probe.c to take its address as well */
long probe_sum(long a, long b);

/* Exported by adelie_peer */
typedef long (*nine_fn)(long, long, long, long, long, long, long, long, long);
long peer_call_with_nine(nine_fn fn);
void *peer_own_address(void);

#endif /* _PROBE_H */
