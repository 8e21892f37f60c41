/* SPDX-License-Identifier: GPL-2.0-only */
/* What a program with no C library needs */
#ifndef SYS_H
#define SYS_H

#include <asm/stat.h>
#include <asm/unistd.h>
#include <linux/errno.h>
#include <linux/mman.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "launch.h"

typedef uint32_t u32;
typedef uint64_t u64;

#define PAGE		4096UL
#define HUGE_PAGE	(2UL << 20)
#define ROUND_UP(n, to)	(((n) + (to) - 1) & -(u64)(to))
#define FAILED(result)	((u64)(result) > -PAGE)
#define MILLISECOND	1000000UL
#define SECOND		(1000 * MILLISECOND)
#define ANONYMOUS	(MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE)

static inline long sys6(long number, long a, long b, long c, long d, long e, long f)
{
	register long r10 __asm__("r10") = d, r8 __asm__("r8") = e, r9 __asm__("r9") = f;

	/* The instruction leaves its own address in rcx. */
	__asm__ volatile("syscall; xorl %%ecx, %%ecx" : "+a" (number)
			 : "D" (a), "S" (b), "d" (c), "r" (r10), "r" (r8), "r" (r9)
			 : "rcx", "r11", "memory");
	return number;
}

#define SIX(call, number, a, b, c, d, e, f, ...) \
	call(number, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))
#define sys(name, ...) SIX(sys6, __NR_##name, __VA_ARGS__, 0, 0, 0, 0, 0, 0)

/*
 * Accesses to memory that may not be there. faults.c knows them by a prefix that has
 * no effect, and makes a read give 0 and a carry. SIGSEGV must not be blocked.
 */
#define CHECKED_PREFIX	0x3e

static inline u64 peek(const u64 *word)
{
	u64 value = (u64)word;

	__asm__ volatile(".byte %c1; movq (%0), %0" : "+a" (value) : "i" (CHECKED_PREFIX), "m" (*word));
	return value;
}

static inline bool try_peek(const u64 *word, u64 *value)
{
	bool failed;

	__asm__ volatile("clc; .byte %c3; movq (%0), %0" : "=a" (*value), "=@ccc" (failed)
			 : "0" (word), "i" (CHECKED_PREFIX), "m" (*word));
	return !failed;
}

static inline char peek_byte(const char *byte)
{
	u64 value = (u64)byte;

	__asm__ volatile(".byte %c1; movzbl (%0), %k0"
			 : "+a" (value) : "i" (CHECKED_PREFIX), "m" (*byte));
	return value;
}

/* 0 or -EFAULT */
static inline long copy_checked(void *to, const void *from, size_t size)
{
	long error = 0;

	__asm__ volatile(".byte %c4; rep movsb" : "+a" (error), "+D" (to), "+S" (from), "+c" (size)
			 : "i" (CHECKED_PREFIX) : "memory");
	return error;
}

void *memcpy(void *to, const void *from, size_t size);
void *memset(void *to, int byte, size_t size);
size_t strlen(const char *text);
bool equal(const char *a, const char *b);
/* What follows the prefix, or NULL */
const char *after(const char *text, const char *prefix);
/* The next of a list with commas */
u64 take_number(const char **text);
/* The format has %s, and %d and %x for a u64. These return where the text ends. */
char *put(char *to, char *end, const char *format, ...);
char *put_list(char *to, char *end, const char *format, va_list arguments);

#define LINK_BYTES	40
char *link_to(long file, char *link);
long status_of(long file, struct stat *status);
bool is_at(const char *path, u64 device, u64 inode);

/* One line, by outlet.c */
void say(const char *format, ...);
#define give_up() do { sys(exit_group, REFUSED); __builtin_trap(); } while (0)
#define die(...) do { say(__VA_ARGS__); give_up(); } while (0)

/* For a call that only a sandbox can make fail */
#define must(name, ...) succeed(#name, sys(name, __VA_ARGS__))
long succeed(const char *call, long result);
/* The same for a wait on a futex */
void waited(long result);
/* For less than a second. It may end early. */
void nap(u64 ns);

void *allocate(size_t size);
void fill_randomly(void *bytes, size_t size);
u64 random_below(u64 limit);
/* Readable and writable pages, at a random multiple of @alignment */
void *map_randomly(u64 lowest, u64 range, u64 alignment, size_t size);

#endif
