// SPDX-License-Identifier: GPL-2.0-only
/* The program's own file */
#include "runtime.h"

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

/* Natively the link leads to the running build, even when another has taken its name. */
long follow_own_link(const char **path)
{
	const struct object *program = &objects[PROGRAM];

	if (!is_own_link((u64)*path))
		return 0;
	if (!is_at(program->path, program->stamp.device, program->stamp.inode)) {
		say("refused %s, since %s has been replaced or is out of reach.", *path, program->path);
		return -ESTALE;
	}
	*path = program->path;
	return 0;
}

long read_own_link(char *buffer, size_t size)
{
	size_t length = strlen(objects[PROGRAM].path);

	length = length < size ? length : size;
	return copy_checked(buffer, objects[PROGRAM].path, length) ?: (long)length;
}
