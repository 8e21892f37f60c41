// SPDX-License-Identifier: GPL-2.0-only
/* The program's own file, and the programs that it executes */
#include <linux/fcntl.h>

#include "runtime.h"

#define X_OK		1
#define HEAD_BYTES	256	/* what the kernel reads of a script */

/* What follows the prefix, or NULL */
static const char *after(const char *text, const char *prefix)
{
	while (text && *prefix)
		text = peek_byte(text) == *prefix++ ? text + 1 : NULL;
	return text;
}

static bool is_just(const char *text, const char *word)
{
	text = after(text, word);
	return text && !peek_byte(text);
}

/* To the kernel, /proc/self/exe is the runtime. realpath() asks for it by the process's ID. */
bool is_own_link(u64 path)
{
	const char *rest = after((char *)path, "/proc/");
	u64 pid = 0;

	if (!rest)
		return false;
	if (is_just(rest, "self/exe") || is_just(rest, "thread-self/exe"))
		return true;
	while (peek_byte(rest) >= '0' && *rest <= '9')
		pid = 10 * pid + *rest++ - '0';
	return is_just(rest, "/exe") && pid == sys(getpid, 0);
}

long read_own_link(char *buffer, size_t size)
{
	size_t length = strlen(objects[PROGRAM].path);

	length = length < size ? length : size;
	return copy_checked(buffer, objects[PROGRAM].path, length) ?: (long)length;
}

static long check_interpreter(char *line)
{
	char *end;

	while (*line == ' ' || *line == '\t')
		line++;
	for (end = line; *end && *end != ' ' && *end != '\t' && *end != '\n';)
		end++;
	*end = 0;
	return *line ? sys(access, line, X_OK) : -ENOEXEC;
}

/* What the kernel would answer. Programs search their PATH, or start a shell, by these errors. */
static long check_executable(const char *path)
{
	long file, error = sys(access, path, X_OK);
	char head[HEAD_BYTES + 1] = "";

	if (error)
		return error;
	file = sys(open, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	if (file < 0)
		return 0;
	error = sys(pread64, file, head, HEAD_BYTES);
	sys(close, file);
	if (error < 0)
		return -EACCES;
	if (after(head, "#!"))
		return check_interpreter(head + 2);
	return after(head, "\177ELF") ? 0 : -ENOEXEC;
}

static long count_words(char **words)
{
	char *word = NULL;

	for (long count = 0;; count++) {
		if (words && copy_checked(&word, words + count, sizeof(word)))
			return -EFAULT;
		if (!word)
			return count;
	}
}

/* The stack may be too small. The thread keeps this, since a child of vfork cannot free it. */
static char **room_for_words(size_t count)
{
	struct thread *thread = this_thread();
	size_t size = ROUND_UP(count * sizeof(char *), PAGE);

	if (size > thread->words_size) {
		sys(munmap, thread->words, thread->words_size);
		thread->words = allocate(size);
		thread->words_size = size;
	}
	return thread->words;
}

long execute(const char *path, char **argv, char **envp)
{
	long ours = count_words(settings.launcher), theirs = count_words(argv);
	long error = check_executable(path);
	char **words;

	if (error || theirs < 0)
		return error ?: theirs;
	if (is_own_link((u64)path))
		path = objects[PROGRAM].path;

	words = room_for_words(ours + theirs + 3);
	memcpy(words, settings.launcher, ours * sizeof(*words));
	words[ours] = (char *)path;
	words[ours + 1] = "";
	memcpy(words + ours + 1, argv, theirs * sizeof(*words));
	words[ours + 1 + (theirs ?: 1)] = NULL;
	error = execute_file(AT_FDCWD, words[0], words, envp, 0);
	if (error == -E2BIG || error == -EFAULT)
		return error;

	say("running %s unprotected: %s failed with error %d.", path, words[0], -error);
	return execute_file(AT_FDCWD, path, argv, envp, 0);
}
