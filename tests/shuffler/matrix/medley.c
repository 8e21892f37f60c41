// SPDX-License-Identifier: GPL-2.0-only
/* A little of everything that makes a compiler write unusual control flow or an unusual frame */
#include <alloca.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "library.h"

static volatile long unknown = 3;
static _Thread_local long local = 5;
static long started, rare_calls, cleaned;

__attribute__((constructor)) static void start(void) { started = nap(7); }
__attribute__((destructor)) static void finish(void) { printf("finished %ld\n", nap(started)); }
__attribute__((cold)) APART static void rare(void) { rare_calls++; }

/* More values than there are registers for, and a cold part */
#define STIR(x) (a += b ^ x, b += c, c ^= d, d += e, e ^= f, f += g, g ^= h, h += i, i ^= j, j += a)
#define INTERPRETER(name, TYPE, ENTRY, NEXT)							\
APART static unsigned long name(const unsigned char *code, long rounds)				\
{												\
	static const TYPE table[] = { ENTRY(stir), ENTRY(seldom), ENTRY(again), ENTRY(end) };	\
	unsigned long a = unknown, b = unknown, c = unknown, d = unknown, e = unknown;		\
	unsigned long f = unknown, g = unknown, h = unknown, i = unknown, j = unknown;		\
	const unsigned char *pc = code;								\
												\
next:	goto *(NEXT);										\
stir:	STIR(1);										\
	goto next;										\
seldom:	if (a % 16 == 1) {									\
		rare();										\
		a = 9;										\
	}											\
	goto next;										\
again:	pc = --rounds ? code : pc;								\
	goto next;										\
end:	return a + b + c + d + e + f + g + h + i + j;						\
}
#define ADDRESS(label) &&label
#define DISTANCE(label) &&label - &&stir
typedef void *pointer;
INTERPRETER(by_address, pointer, ADDRESS, table[*pc++])
#ifdef SCATTERED
#define by_distance by_address
#else
INTERPRETER(by_distance, int, DISTANCE, &&stir + table[*pc++])
#endif

/* The first two are the same, for the linker to fold. */
APART static long twice(long n) { return 2 * n; }
APART static long doubled(long n) { return 2 * n; }
APART static long negated(long n) { return -n; }
static long (*volatile steps[])(long) = { twice, doubled, negated, library_count };

APART static long choose(unsigned long which, long n)
{
	switch (which % 8) {
	case 0: return twice(n) + 1;
	case 1: return steps[n & 3](n);
	case 2: n += unknown; /* fall through */
	case 3: return n ^ 77;
	case 4: return library_apply(negated, n);
	case 5: rare(); return n;
	case 6: return library_function(n & 1)(n);
	case 7: return n / unknown;
	default: __builtin_unreachable();
	}
}

APART static long sum(int count, ...)
{
	long total = 0;
	va_list list;

	va_start(list, count);
	while (count--)
		total += va_arg(list, long) + (long)va_arg(list, double);
	va_end(list);
	return total;
}

APART static long peek(volatile char *bytes) { return nap(*bytes); }

APART static long large_frame(long n)
{
	volatile char bytes[70000];

	bytes[n] = n;
	return peek(bytes + n) + 1;
}

/* An address in a caller, relative to that caller, is the same in every run of one build. */
APART static void *caller(void) { return __builtin_return_address(0); }

APART static long realigned(long n, char **from)
{
	_Alignas(128) volatile char aligned[128];
	volatile char *more = alloca(n + 5000);

	aligned[0] = more[0] = n;
	*from = __builtin_return_address(0);
	return peek(aligned) + peek(more) + large_frame(n);
}

__attribute__((ms_abi)) APART static long foreign(long a, long b, long c, long d, long e)
{
	return library_count(a) + b * c - d * e;
}

static atomic_long published;

APART static void publish(long n)
{
	local += n;
	atomic_thread_fence(memory_order_seq_cst);
	atomic_store_explicit(&published, local, memory_order_relaxed);
}

static void clean(long *n) { cleaned += *n; }

static void *worker(void *argument)
{
	long n __attribute__((cleanup(clean))) = nap((long)argument);

	publish(library_count(n));
	pthread_exit((void *)(n + local));
}

static sigjmp_buf escape;

static void handle(int signal) { siglongjmp(escape, nap(signal)); }

static int compare(const void *a, const void *b) { return *(const long *)a - *(const long *)b; }

int main(void)
{
	static const unsigned char code[] = { 0, 1, 0, 0, 1, 2, 3 };
	long numbers[64], total = 0;
	pthread_t thread;
	void *result;
	char *from;
	int status;

	printf("gotos %lu %lu\n", by_address(code, 100000), by_distance(code, 100000));
	for (long n = 0; n < 100000; n++)
		total += numbers[n % 64] = choose(n + n / 8, n);
	qsort(numbers, 64, sizeof(*numbers), compare);
	printf("cases %ld %ld %ld\n", total, numbers[20], rare_calls);
	printf("arguments %ld %ld\n", sum(4, 1L, 2., 3L, 4., 5L, 6., 7L, 8.), foreign(unknown, 2, 3, 4, 5));
	printf("frames %ld\n", realigned(unknown, &from));
	printf("callers %td %td\n", from - (char *)main, (char *)caller() - (char *)main);

	pthread_create(&thread, NULL, worker, (void *)4);
	pthread_join(thread, &result);
	printf("thread %ld %ld %ld %ld\n", (long)result, (long)published, local, cleaned);

	signal(SIGUSR1, handle);
	if (!sigsetjmp(escape, 1))
		raise(SIGUSR1);
	fflush(stdout);
	if (!fork())
		_exit(nap(9));
	wait(&status);
	printf("child %d\n", WEXITSTATUS(status));
}
