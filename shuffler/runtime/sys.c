// SPDX-License-Identifier: GPL-2.0-only
#include <linux/fcntl.h>
#include <linux/time.h>
#include <stdarg.h>

#include "sys.h"

#define ANONYMOUS (MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE)

const char *log_path;

void *memcpy(void *to, const void *from, size_t size)
{
	void *next = to;

	__asm__ volatile("rep movsb" : "+D" (next), "+S" (from), "+c" (size) :: "memory");
	return to;
}

void *memset(void *to, int byte, size_t size)
{
	void *next = to;

	__asm__ volatile("rep stosb" : "+D" (next), "+c" (size) : "a" (byte) : "memory");
	return to;
}

size_t strlen(const char *text)
{
	size_t length = 0;

	while (text[length])
		length++;
	return length;
}

bool equal(const char *a, const char *b)
{
	while (*a && *a == *b)
		a++, b++;
	return *a == *b;
}

u64 parse_number(const char *text)
{
	u64 number = 0;

	while (*text)
		number = 10 * number + *text++ - '0';
	return number;
}

static const char *digits(u64 number, unsigned int base, char *end)
{
	*--end = 0;
	do {
		*--end = "0123456789abcdef"[number % base];
	} while (number /= base);
	return end;
}

/* The program may close any descriptor, so the log is opened for each line. */
static bool append_to_log(const char *line, size_t length)
{
	long file, written;

	if (!log_path || !*log_path)
		return false;
	file = sys(open, log_path, O_WRONLY | O_APPEND | O_CLOEXEC);
	if (file < 0)
		return false;
	written = sys(write, file, line, length);
	sys(close, file);
	return written == (long)length;
}

void say(const char *format, ...)
{
	char line[512] = "adelie: ", scratch[24];
	size_t length = strlen(line);
	va_list arguments;

	va_start(arguments, format);
	for (; *format; format++) {
		char plain[2] = { *format };
		const char *text = plain;

		if (*format == '%' && *++format == 's')
			text = va_arg(arguments, const char *);
		else if (*plain == '%')
			text = digits(va_arg(arguments, u64), *format == 'x' ? 16 : 10, scratch + 24);
		while (*text && length < sizeof(line) - 1)
			line[length++] = *text++;
	}
	va_end(arguments);
	line[length++] = '\n';
	if (!append_to_log(line, length))
		sys(write, 2, line, length);
}

long succeed(const char *call, long result)
{
	if (FAILED(result))
		die("shuffling needs %s, which failed with error %d. Allow it in the sandbox.", call,
		    -result);
	return result;
}

void *allocate(size_t size)
{
	long address = sys(mmap, 0, size, PROT_READ | PROT_WRITE, ANONYMOUS, -1);

	if (FAILED(address))
		die("there is no memory left to shuffle with. Raise the limit.");
	return (void *)address;
}

/* The kernel's generator is cryptographic, and a child does not share its state. */
void fill_randomly(void *bytes, size_t size)
{
	while (size) {
		long got = sys(getrandom, bytes, size);

		if (got == -EINTR)
			continue;
		if (got < 0)
			die("getrandom failed with error %d. Allow it in the sandbox.", -got);
		bytes += got;
		size -= got;
	}
}

u64 random_below(u64 limit)
{
	u64 number;

	fill_randomly(&number, sizeof(number));
	return (unsigned __int128)number * limit >> 64;
}

void *map_randomly(u64 lowest, u64 range, u64 alignment, size_t size)
{
	long address;

	do {
		address = lowest + random_below(range / alignment) * alignment;
		address = sys(mmap, address, size, PROT_READ | PROT_WRITE,
			      ANONYMOUS | MAP_FIXED_NOREPLACE, -1);
	} while (address == -EEXIST);
	if (FAILED(address))
		die("there is no memory left to shuffle with. Raise the limit.");
	return (void *)address;
}

u64 read_clock(int clock)
{
	struct timespec now = {};

	sys(clock_gettime, clock, &now);
	return now.tv_sec * 1000000000 + now.tv_nsec;
}
