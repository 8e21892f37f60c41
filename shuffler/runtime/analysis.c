// SPDX-License-Identifier: GPL-2.0-only
/*
 * Have the launcher analyse a library. Its end must not reach the program as a SIGCHLD or through
 * wait(), and exec would see to both. So it is the child of a child that executes nothing.
 */
#include <linux/fcntl.h>
#include <linux/memfd.h>
#include <linux/wait.h>

#include "runtime.h"

static _Noreturn __attribute__((noinline)) void become_launcher(long library, long answer)
{
	const struct mapped *image = &settings.images[0];
	char state[96], *words[WORD_LIBRARIES + 1] = {}, *nothing = NULL;

	memcpy(words, settings.launcher, WORD_LIBRARIES * sizeof(*words));
	words[WORD_MODE] = MODE_PLAN;
	words[WORD_STATE] = state;
	put(state, state + sizeof(state), "%d,%d,%d", settings.build, library, answer);
	sys(fcntl, library, F_SETFD, 0);
	sys(fcntl, answer, F_SETFD, 0);
	if (is_at(words[WORD_LAUNCHER], image->device, image->inode))
		sys(execve, words[WORD_LAUNCHER], words, &nothing);
	sys(execveat, copy_to_memory(*image), "", words, &nothing, AT_EMPTY_PATH);
	for (;;)
		sys(exit, 1);
}

/* The children have a copy of this layout, and the program goes on moving while it waits. */
static void ask_launcher(long library, long answer)
{
	u64 mask = set_mask(~0UL);
	long child = sys(clone, 0, 0), process = sys(getpid, 0);

	if (!child && process != this_process) {
		long low = library < answer ? library : answer, high = library + answer - low;

		/* The program's files must close when it closes them. */
		if (low)
			sys(close_range, 0, low - 1, 0);
		sys(close_range, low + 1, high - 1, 0);
		sys(close_range, high + 1, ~0U, 0);
		child = sys(clone, CLONE_VM | CLONE_VFORK, 0);
		if (!child)
			become_launcher(library, answer);
		sys(wait4, child, NULL, __WALL, NULL);
		sys(exit, 0);
	}
	set_mask(~BIT(MOVE_SIGNAL));
	while (child > 0 && wait_in(__NR_wait4, child, 0, __WALL, 0, 0, 0) == -EINTR)
		;
	set_mask(mask);
}

/* The answer is a plan, the path of one, or why there is none. Returns that cause, or NULL. */
const char *analyse(int library, struct mapped *plan)
{
	static char text[PAGE];	/* The loader has one thread map at a time. */
	long answer = sys(memfd_create, "adelie-shuffle", MFD_CLOEXEC), length = 0;

	if (answer >= 0) {
		ask_launcher(library, answer);
		length = sys(pread64, answer, text, sizeof(text) - 1, 0);
	}
	text[length > 0 ? length : 0] = 0;
	if (*text == '/') {
		sys(close, answer);
		answer = sys(openat, AT_FDCWD, text, O_RDONLY | O_CLOEXEC);
	}
	if (length > 0 && answer >= 0 && (*text == '/' || *(u32 *)text == PLAN_MAGIC))
		*plan = map_file(answer, "an analysis");
	sys(close, answer);
	if (length <= 0 || answer < 0)
		return "cannot be analysed, since the launcher does not work here. Name it with --with";
	return plan->bytes ? NULL : text;
}
