// SPDX-License-Identifier: GPL-2.0-only
/* Load each library that is named, while another thread runs, and call it before and after shuffles. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>

#include "layouts.h"

static int (*volatile newest)(void);
static volatile int children;

static void count(int signal)
{
	children++;
}

static void *call_newest(void *unused)
{
	for (;;)
		newest && newest();
}

int main(int argc, char **argv)
{
	pthread_t thread;

	signal(SIGCHLD, count);
	pthread_create(&thread, NULL, call_newest, NULL);
	for (int i = 1; i < argc; i++) {
		void *library = *argv[i] == '+' ? dlmopen(LM_ID_NEWLM, argv[i] + 1, RTLD_NOW) :
						  dlopen(argv[i], RTLD_LAZY);

		if (!library)
			return puts(dlerror());
		newest = dlsym(library, "answer");
		printf("%d ", newest());
		await_layouts(2);
		printf("%d\n", newest());
	}
	/* The analysis takes processes that are not the program's to see. */
	return children || wait(NULL) != -1 || errno != ECHILD;
}
