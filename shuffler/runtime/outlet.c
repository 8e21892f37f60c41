// SPDX-License-Identifier: GPL-2.0-only
/*
 * Where messages go: to the log, or to the standard error that the command started
 * with. Descriptor 2 may come to be any file of the program's. So one descriptor is
 * kept, for the log or for that standard error, and the program cannot close it.
 */
#include <linux/fcntl.h>
#include <linux/stat.h>
#include <linux/time.h>

#include "runtime.h"

#define WRITE_SIGNALS	(BIT(SIGPIPE) | BIT(SIGXFSZ) | BIT(SIGTTOU))
#define PATIENCE_MS	200

static struct outlet process_outlet;
static u32 writers;

/* A child of vfork has descriptors of its own. */
struct outlet *this_outlet(void)
{
	return has_threads && this_thread()->in_vfork ? &this_thread()->outlet : &process_outlet;
}

void forget_writers(void)
{
	writers = 0;
}

long duplicate_high(long file, int command)
{
	long copy = sys(fcntl, file, command, HIGH_DESCRIPTOR);

	return copy < 0 ? sys(fcntl, file, command, 3) : copy;
}

/* A broken pipe or a limit on files' size sends no signal, since the write is not the program's. */
bool write_quietly(long file, const char *bytes, size_t size)
{
	u64 signals = WRITE_SIGNALS, mask, pending = 0;
	bool blocked = !sys(rt_sigprocmask, SIG_BLOCK, &signals, &mask, sizeof(mask));
	long written = 1;

	if (blocked && (mask & signals))
		sys(rt_sigpending, &pending, sizeof(pending));
	while (size && (written > 0 || written == -EINTR)) {
		written = sys(write, file, bytes, size);
		bytes += written > 0 ? written : 0;
		size -= written > 0 ? written : 0;
	}
	signals = (written == -EPIPE ? BIT(SIGPIPE) : written == -EFBIG ? BIT(SIGXFSZ) : 0) & ~pending;
	if (signals)
		sys(rt_sigtimedwait, &signals, NULL, &(struct timespec){}, sizeof(signals));
	if (blocked)
		sys(rt_sigprocmask, SIG_SETMASK, &mask, NULL, sizeof(mask));
	return !size;
}

static bool is_standard_error(long file)
{
	struct stat status;

	return !status_of(file, &status) && status.st_dev == this_outlet()->device &&
	       status.st_ino == this_outlet()->inode;
}

/* Through a copy, since another thread may change what the number stands for */
static bool write_if_standard_error(long file, const char *line, size_t length)
{
	bool written;

	/* To close a copy of the program's own file would release its locks. */
	if (!is_standard_error(file) || (file = duplicate_high(file, F_DUPFD_CLOEXEC)) < 0)
		return false;
	written = is_standard_error(file) && write_quietly(file, line, length);
	sys(close, file);
	return written;
}

static void write_by_name(long kept, const char *line, size_t length)
{
	char link[LINK_BYTES];
	long file = sys(open, link_to(kept, link), O_WRONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);

	if (file < 0)
		return;
	sys(fcntl, file, F_SETFL, 0);
	write_if_standard_error(file, line, length);
	sys(close, file);
}

static void write_line(const struct outlet *outlet, const char *line, size_t length)
{
	if (outlet->is_log && write_quietly(outlet->kept, line, length))
		return;
	if (!outlet->moved)
		write_quietly(2, line, length);
	else if (!write_if_standard_error(2, line, length) && outlet->kept && !outlet->is_log &&
		 !write_quietly(outlet->kept, line, length))
		write_by_name(outlet->kept, line, length);
}

void say(const char *format, ...)
{
	char line[512] = "adelie: ", *end;
	va_list arguments;

	va_start(arguments, format);
	end = put_list(line + strlen(line), line + sizeof(line), format, arguments);
	va_end(arguments);
	*end++ = '\n';
	__atomic_fetch_add(&writers, 1, __ATOMIC_SEQ_CST);
	write_line(this_outlet(), line, end - line);
	__atomic_fetch_sub(&writers, 1, __ATOMIC_SEQ_CST);
}

/* One may have chosen its descriptor already. One that takes longer waits in the kernel. */
static void wait_for_writers(void)
{
	for (int i = 0; i < PATIENCE_MS && __atomic_load_n(&writers, __ATOMIC_SEQ_CST); i++)
		nap(MILLISECOND);
}

/* Somebody may be waiting for the end of a pipe or a terminal. So only its name is kept. */
static long keep_standard_error(void)
{
	struct stat status;
	long name, kept;

	if (!status_of(2, &status) && S_ISREG(status.st_mode))
		return duplicate_high(2, F_DUPFD);
	name = sys(open, "/proc/self/fd/2", O_PATH | O_CLOEXEC);
	if (name < 0)
		return name;
	kept = duplicate_high(name, F_DUPFD);
	sys(close, name);
	return kept;
}

/* The program is about to close or replace descriptor 2. */
static void leave_standard_error(struct outlet *outlet)
{
	long kept;

	if (outlet->moved)
		return;
	if (!outlet->kept && (kept = keep_standard_error()) > 0)
		outlet->kept = kept;
	__atomic_store_n(&outlet->moved, true, __ATOMIC_SEQ_CST);
	wait_for_writers();
}

/* Some programs close standard error as they end, and then a pipe's reader leaves. */
static void print_stats_while_possible(const struct outlet *outlet)
{
	struct stat status;

	if (settings.stats && !outlet->moved && !outlet->is_log && !this_thread()->in_vfork &&
	    !status_of(2, &status) && (S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode)))
		print_stats();
}

long before_close(u32 file)
{
	struct outlet *outlet = this_outlet();

	if (file == 2) {
		print_stats_while_possible(outlet);
		leave_standard_error(outlet);
	}
	return file && file == outlet->kept ? -EBADF : 0;
}

void before_replacing(u32 file)
{
	struct outlet *outlet = this_outlet();

	if (file == 2)
		leave_standard_error(outlet);
	if (file && file == outlet->kept) {
		long other = duplicate_high(file, F_DUPFD);

		outlet->is_log &= other > 0;
		__atomic_store_n(&outlet->kept, other > 0 ? other : 0, __ATOMIC_SEQ_CST);
		wait_for_writers();
		sys(close, file);
	}
	wait_for_writers();
}

long close_range(u32 first, u32 last, long flags)
{
	struct outlet *outlet = this_outlet();
	long error = 0;

	if (first <= 2 && last >= 2)
		leave_standard_error(outlet);
	if (!outlet->kept || outlet->kept < first || outlet->kept > last)
		return wait_in(__NR_close_range, first, last, flags, 0, 0, 0);
	if (first < outlet->kept)
		error = wait_in(__NR_close_range, first, outlet->kept - 1, flags, 0, 0, 0);
	if (!error && last > outlet->kept)
		error = wait_in(__NR_close_range, outlet->kept + 1, last, flags, 0, 0, 0);
	return error;
}

/* Before an exec. Only our launcher is to inherit the descriptor that is kept. */
void bequeath_outlet(bool to_launcher)
{
	struct outlet *outlet = this_outlet();

	if (!outlet->moved && sys(fcntl, 2, F_GETFD) == FD_CLOEXEC)
		leave_standard_error(outlet);
	if (outlet->kept)
		sys(fcntl, outlet->kept, F_SETFD, to_launcher ? 0 : FD_CLOEXEC);
}
