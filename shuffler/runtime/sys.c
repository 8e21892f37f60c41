// SPDX-License-Identifier: GPL-2.0-only
#include <linux/fcntl.h>
#include <linux/futex.h>
#include <linux/time.h>

#include "sys.h"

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

const char *after(const char *text, const char *prefix)
{
	while (text && *prefix)
		text = peek_byte(text) == *prefix++ ? text + 1 : NULL;
	return text;
}

u64 take_number(const char **text)
{
	u64 number = 0;

	while (**text && **text != ',')
		number = 10 * number + *(*text)++ - '0';
	*text += **text == ',';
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

char *put_list(char *to, char *end, const char *format, va_list arguments)
{
	char scratch[24];

	for (; *format; format++) {
		char plain[2] = { *format };
		const char *text = plain;

		if (*format == '%' && *++format == 's')
			text = va_arg(arguments, const char *);
		else if (*plain == '%')
			text = digits(va_arg(arguments, u64), *format == 'x' ? 16 : 10, scratch + 24);
		while (*text && to < end - 1)
			*to++ = *text++;
	}
	*to = 0;
	return to;
}

char *put(char *to, char *end, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	to = put_list(to, end, format, arguments);
	va_end(arguments);
	return to;
}

char *link_to(long file, char *link)
{
	put(link, link + LINK_BYTES, LINKS "%d", file);
	return link;
}

/* As the C library asks, and so as sandboxes allow */
long status_of(long file, struct stat *status)
{
	return sys(newfstatat, file, "", status, AT_EMPTY_PATH);
}

bool is_at(const char *path, u64 device, u64 inode)
{
	struct stat status;

	return !sys(newfstatat, AT_FDCWD, path, &status) && status.st_dev == device &&
	       status.st_ino == inode;
}

long succeed(const char *call, long result)
{
	if (FAILED(result))
		die("shuffling needs %s, which failed with error %d. Allow it in the sandbox.", call,
		    -result);
	return result;
}

void waited(long result)
{
	if (result != -EAGAIN && result != -EINTR && result != -ETIMEDOUT)
		succeed("futex", result);
}

/* By a futex, which leaves a sandbox one call fewer to allow */
void nap(u64 ns)
{
	u32 unchanging = 0;

	waited(sys(futex, &unchanging, FUTEX_WAIT_PRIVATE, 0, &(struct timespec){ .tv_nsec = ns }));
}

static void *mapped(long address)
{
	if (address == -ENOMEM)
		die("there is no memory left to shuffle with. Raise the limit.");
	return (void *)succeed("mmap", address ?: -ENODATA);
}

void *allocate(size_t size)
{
	long address = sys(mmap, 0, size, PROT_READ | PROT_WRITE, ANONYMOUS, -1);

	return mapped(address);
}

/* The kernel's generator is cryptographic, and a child does not share its state. */
void fill_randomly(void *bytes, size_t size)
{
	while (size) {
		long got = sys(getrandom, bytes, size);

		if (got == -EINTR)
			continue;
		succeed("getrandom", got ?: -ENODATA);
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
	return mapped(address);
}
