/* SPDX-License-Identifier: GPL-2.0-only */
#define APART __attribute__((noinline))

#ifdef __cplusplus
extern "C" {
#endif

/* Return the number, once the code has moved under every caller. */
long nap(long number);
long library_count(long number);
long library_apply(long (*function)(long), long number);
long (*library_function(int which))(long);

#ifdef __cplusplus
}
#endif
