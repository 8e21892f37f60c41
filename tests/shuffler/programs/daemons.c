// SPDX-License-Identifier: GPL-2.0-only
/* What daemons do to their descriptors and their rights. Each argument is one step. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/sendfile.h>
#include <sys/wait.h>
#include <unistd.h>

#define IS(what) (!strcmp(*step, what))
#define CHECK(condition) ((condition) ? 0 : (printf("%s: %s\n", *step, strerror(errno)), exit(1), 0))

static int create(const char *name)
{
	return open(name, O_WRONLY | O_CREAT | O_APPEND, 0666);
}

static void report(void)
{
	unsigned long start, end, here = (unsigned long)report;
	FILE *maps = fopen("/proc/self/maps", "r");
	char rights[5];

	while (fscanf(maps, "%lx-%lx %4s%*[^\n]", &start, &end, rights) == 3) {
		if (start <= here && here < end)
			dprintf(1, "%d %s\n", getuid(), rights[2] == 'x' ? "native" : "shuffled");
	}
	fclose(maps);
}

static void spawn_into_data(char **argv)
{
	posix_spawn_file_actions_t actions;
	pid_t child;

	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_addopen(&actions, 2, "data", O_WRONLY | O_CREAT, 0666);
	if (posix_spawn(&child, *argv, &actions, NULL, argv, environ) || wait(NULL) != child)
		exit(1);
}

static int copy_into(int to, const char *name)
{
	return sendfile(to, open(name, O_RDONLY | O_CLOEXEC), NULL, 1 << 30) > 0 ? to : -1;
}

int main(int argc, char **argv)
{
	for (char **step = argv + 1; *step; step++) {
		if (IS("close"))
			CHECK(!close(2) && create("data") == 2);
		else if (IS("open"))
			CHECK(create("data") == 2);
		else if (IS("dup2"))
			CHECK(dup2(create("data"), 2) == 2);
		else if (IS("close-range"))
			CHECK(!close_range(2, ~0U, 0) && create("data") == 2);
		else if (IS("close-each"))
			for (int file = 2; file < 1024; file++)
				close(file);
		else if (IS("take-each"))
			for (int file = 3, data = create("data"); file < 100; file++)
				CHECK(dup2(data, file) == file);
		else if (IS("count")) {
			int count = 0;

			for (int file = 3; file < 1024; file++)
				count += fcntl(file, F_GETFD) >= 0;
			dprintf(1, "%d more descriptors\n", count);
		} else if (IS("offend"))
			mmap(NULL, 1, PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
		else if (IS("wait"))
			CHECK(read(0, &argc, 1) == 0);
		else if (IS("drop"))
			CHECK(!setgroups(0, NULL) && !setgid(65534) && !setuid(65534));
		else if (IS("no-files"))
			CHECK(!setrlimit(RLIMIT_FSIZE, &(struct rlimit){}));
		else if (IS("report"))
			report();
		else if (IS("overwrite"))
			CHECK(copy_into(open(step[2], O_WRONLY | O_TRUNC), step[1]) >= 0), step += 2;
		else if (IS("rename"))
			CHECK(!rename(step[1], step[2])), step += 2;
		else if (IS("link"))
			CHECK(!link(step[1], step[2])), step += 2;
		else if (IS("load")) {
			void *library = dlopen(*++step, RTLD_NOW);

			dprintf(1, "%d\n", library ? ((int (*)(void))dlsym(library, "answer"))() : -1);
			CHECK(!library || !dlclose(library));
		} else if (IS("spawn"))
			return spawn_into_data(step + 1), 0;
		else if (IS("exec"))
			CHECK(!execv(step[1], step + 1));
		else if (IS("fexecve"))
			CHECK(!fexecve(open(step[1], O_RDONLY | O_CLOEXEC), step + 1, environ));
		else if (IS("fexecve-open"))
			CHECK(!fexecve(open(step[1], O_PATH), step + 1, environ));
		else if (IS("memfd"))
			CHECK(!fexecve(copy_into(memfd_create("", MFD_CLOEXEC), step[1]), step + 1, environ));
		else if (IS("execveat"))
			CHECK(!execveat(open(".", O_PATH), step[1], step + 1, environ, AT_SYMLINK_NOFOLLOW));
		else
			dprintf(1, "[%s]\n", *step);
	}
	return 0;
}
