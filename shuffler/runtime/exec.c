// SPDX-License-Identifier: GPL-2.0-only
/* A program that this one executes is given to the launcher. */
#include <linux/fcntl.h>
#include <linux/limits.h>
#include <linux/memfd.h>
#include <linux/stat.h>

#include "runtime.h"

#define X_OK		1
#define HEAD_BYTES	256	/* what the kernel reads of a script */
#ifndef MFD_EXEC
#define MFD_EXEC	0x10	/* since Linux 6.3 */
#endif
#define MAX_CARRIED	(MAX_OBJECTS + 2)

/* From here on, the program has loaded them itself. */
u32 first_late_object;

/* The launcher's command. The stack may be too small for it. */
struct command {
	char file[LINK_BYTES + PATH_MAX], state[256 + 12 * MAX_CARRIED];
	int carried[MAX_CARRIED];
	char *words[];
};

static long may_execute(const char *path)
{
	long error = sys(faccessat2, AT_FDCWD, path, X_OK, AT_EACCESS);

	/* Many sandboxes are older than that call. */
	return error == -ENOSYS || error == -EPERM ? sys(access, path, X_OK) : error;
}

static long check_interpreter(char *line)
{
	char *end;

	while (*line == ' ' || *line == '\t')
		line++;
	for (end = line; *end && *end != ' ' && *end != '\t' && *end != '\n';)
		end++;
	*end = 0;
	return *line ? may_execute(line) : -ENOEXEC;
}

/* What the kernel would answer. Programs search their PATH, or start a shell, by these errors. */
static long check_executable(const char *path, bool *is_script)
{
	long file, error = may_execute(path);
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
	*is_script = after(head, "#!");
	if (*is_script)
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

/* The thread keeps this, since a child of vfork cannot free it. */
static struct command *make_command(char **argv, size_t theirs)
{
	struct thread *thread = this_thread();
	size_t ours = count_words(settings.launcher);
	size_t size = ROUND_UP(sizeof(struct command) + (ours + theirs + 3) * sizeof(char *), PAGE);
	char **words;

	if (size > thread->command_size) {
		sys(munmap, thread->command, thread->command_size);
		thread->command = allocate(size);
		thread->command_size = size;
	}
	words = thread->command->words;
	memcpy(words, settings.launcher, ours * sizeof(*words));
	words[WORD_STATE] = thread->command->state;
	words[ours] = thread->command->file;
	words[ours + 1] = "";
	memcpy(words + ours + 1, argv, theirs * sizeof(*words));
	words[ours + 1 + (theirs ?: 1)] = NULL;
	return thread->command;
}

long copy_to_memory(struct mapped mapped)
{
	long file = sys(memfd_create, "adelie-shuffle", MFD_EXEC);

	if (file == -EINVAL)
		file = sys(memfd_create, "adelie-shuffle", 0);
	if (file < 0 || write_quietly(file, mapped.bytes, mapped.size))
		return file;
	sys(close, file);
	return -EFBIG;
}

/*
 * The cache may be out of reach, as it is for a daemon that has given up root. The
 * launcher, the runtime and the plans are still mapped here, so they go along as copies.
 */
static long launch_copy(struct command *command, char *state_end, char **envp)
{
	long error = 0;
	u32 count = 0;

	for (; count < first_late_object + 2; count++) {
		error = copy_to_memory(count < 2 ? settings.images[count] : objects[count - 2].plan_file);
		if (error < 0)
			break;
		command->carried[count] = error;
		state_end = put(state_end, command->state + sizeof(command->state), ",%d", error);
	}
	if (error >= 0)
		error = execute_file(command->carried[0], "", command->words, envp, AT_EMPTY_PATH);
	while (count)
		sys(close, command->carried[--count]);
	return error;
}

static long launch(struct command *command, char **envp)
{
	const struct outlet *outlet = this_outlet();
	const struct mapped *launcher = &settings.images[0];
	long error = -ENOENT;
	char *end;

	bequeath_outlet(true);
	end = put(command->state, command->state + sizeof(command->state), "%d,%d,%d,%d,%d,%d",
		  settings.build, (u64)outlet->kept, (u64)outlet->is_log, (u64)outlet->moved,
		  outlet->device, outlet->inode);
	/* Under another root, that path may lead to anybody's file. */
	if (is_at(command->words[0], launcher->device, launcher->inode))
		error = execute_file(AT_FDCWD, command->words[0], command->words, envp, 0);
	return error == -E2BIG || error == -EFAULT ? error : launch_copy(command, end, envp);
}

/* Give the command a name for an open file. @spare is set if that takes another descriptor. */
static long name_open_file(struct command *command, long file, long folder, const char *path,
			   long *spare)
{
	char link[LINK_BYTES], *name = command->file;
	long error, length = sys(readlink, link_to(file, link), name, PATH_MAX);
	bool is_script = false;
	struct stat status;

	error = status_of(file, &status);
	if (error || S_ISLNK(status.st_mode))
		return error ?: -ELOOP;
	/* With no /proc, there is none. */
	name[length < 0 ? 0 : length] = 0;
	error = length < 0 ? 0 : check_executable(link, &is_script);
	if (error || length < 0)
		return error;

	if (is_script && (folder == AT_FDCWD || *path == '/')) {
		put(name, name + sizeof(command->file), "%s", path);
	} else if (is_script) {
		/* The interpreter has to open it by this name. */
		put(name, name + sizeof(command->file), "/dev/fd/%d%s%s", folder, *path ? "/" : "", path);
		return sys(fcntl, folder, F_GETFD) == FD_CLOEXEC ? -ENOENT : 0;
	} else if (!is_at(name, status.st_dev, status.st_ino)) {
		*spare = duplicate_high(file, F_DUPFD);
		link_to(*spare, name);
	}
	return *spare < 0 ? *spare : 0;
}

static long name_file(struct command *command, long folder, const char *path, int flags, long *spare)
{
	long file, error;
	bool is_script;

	if (folder == AT_FDCWD && !flags) {
		error = check_executable(path, &is_script);
		if (!error)
			put(command->file, command->file + sizeof(command->file), "%s", path);
		return error;
	}
	if (copy_checked(command->file, path, 1))
		return -EFAULT;
	if (!*path && (flags & AT_EMPTY_PATH))
		return name_open_file(command, folder, folder, path, spare);
	file = sys(openat, folder, path, O_PATH | O_CLOEXEC | (flags & AT_SYMLINK_NOFOLLOW ? O_NOFOLLOW : 0));
	if (file < 0)
		return file;
	error = name_open_file(command, file, folder, path, spare);
	sys(close, file);
	return error;
}

/* As execveat() */
long execute(int folder, const char *path, char **argv, char **envp, int flags)
{
	long error, count = count_words(argv), spare = 0;
	struct command *command;

	/* The kernel refuses these, or only checks the file. */
	if (count < 0 || (flags & ~(AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW)))
		return execute_file(folder, path, argv, envp, flags);
	command = make_command(argv, count);
	error = flags & AT_SYMLINK_NOFOLLOW ? 0 : follow_own_link(&path);
	error = error ?: name_file(command, folder, path, flags, &spare);
	if (error)
		return error;

	error = *command->file ? launch(command, envp) : -ENOENT;
	if (spare)
		sys(close, spare);
	if (error == -E2BIG || error == -EFAULT)
		return error;
	say("running %s unprotected: the launcher cannot start, with error %d.",
	    *command->file ? command->file : "a program", -error);
	bequeath_outlet(false);
	return execute_file(folder, path, argv, envp, flags);
}
