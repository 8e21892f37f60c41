// SPDX-License-Identifier: GPL-2.0-only
/* Print all that a process inherits, copy standard input, and end with a status. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	char text[4096] = "";
	sigset_t blocked, pending;

	for (int i = 0; i < argc; i++)
		printf("argument [%s]\n", argv[i]);
	for (char **variable = environ; *variable; variable++)
		printf("variable [%s]\n", *variable);
	for (int file = 0; file < 64; file++) {
		if (fcntl(file, F_GETFD) >= 0)
			printf("file %d\n", file);
	}
	sigprocmask(SIG_BLOCK, NULL, &blocked);
	sigpending(&pending);
	for (int signal = 1; signal < SIGRTMAX; signal++) {
		struct sigaction action = {};

		sigaction(signal, NULL, &action);
		printf("signal %d: %p %d %d\n", signal, action.sa_handler,
		       sigismember(&blocked, signal), sigismember(&pending, signal));
	}
	printf("file %.*s\n", (int)readlink("/proc/self/exe", text, sizeof(text)), text);
	prctl(PR_GET_NAME, text);
	printf("name %s\n", text);
	for (int byte; (byte = getchar()) != EOF;)
		putchar(byte);
	fputs("to standard error\n", stderr);
	return 37;
}
