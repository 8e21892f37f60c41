// SPDX-License-Identifier: GPL-2.0-only
/*
 * Runs commands for the host: as a QEMU guest's process 1, over the virtio-serial port that its
 * argument names, or else over its standard streams, which SSH carries.
 *
 * adelie/testbed/protocol.py describes the frames. The agent is static and runs from memory, so
 * it still answers when the disk's driver is stuck; and it sets no timer, so it costs a
 * measurement nothing while the host is silent.
 */
#define _GNU_SOURCE
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pty.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>
#include <utmp.h>

#define MAX_PAYLOAD	(1 << 20)
#define MAX_JOBS	256
#define CHUNK		32768
#define CANNOT_RUN	126
#define NOT_FOUND	127

enum kind {
	/* From the host */
	RUN = 1, RUN_TERMINAL, INPUT, RESIZE, KILL, PING, LOG,
	/* To the host */
	READY = 64, STDOUT, STDERR, INPUT_TAKEN, EXIT, PONG,
};

struct header {
	uint32_t kind;
	uint32_t job;
	uint32_t length;
};

/*
 * A slot is free when the process is gone and both outputs are closed. A daemon can hold them
 * open for longer than its parent lives; we then discard what it writes, to spare it SIGPIPE.
 */
struct job {
	uint32_t id;
	pid_t pid;		/* 0 once reaped */
	bool terminal;
	int fd[3];		/* our ends of its standard streams, or -1 */
	char *input;		/* the one INPUT frame that is not yet written */
	size_t input_length;
	size_t input_written;
};

static struct job jobs[MAX_JOBS];
static pid_t agent_pid;
static int from_host = STDIN_FILENO, to_host = STDOUT_FILENO;

static void send_frame(enum kind kind, uint32_t job, const void *payload, uint32_t length)
{
	static struct {
		struct header header;
		char payload[CHUNK];
	} frame;
	size_t size = sizeof(frame.header) + length;

	frame.header = (struct header){ kind, job, length };
	if (length)
		memcpy(frame.payload, payload, length);
	for (size_t sent = 0; sent < size;) {
		ssize_t n = write(to_host, (char *)&frame + sent, size - sent);

		if (n < 0)
			err(1, "write to the host");
		sent += n;
	}
}

static void receive(void *buffer, size_t size)
{
	for (size_t received = 0; received < size;) {
		ssize_t n = read(from_host, (char *)buffer + received, size - received);

		if (n <= 0)
			err(1, "read from the host");
		received += n;
	}
}

static void send_exit(uint32_t id, uint8_t status)
{
	send_frame(EXIT, id, &status, 1);
}

static void close_stream(struct job *job, int stream)
{
	if (job->fd[stream] >= 0)
		close(job->fd[stream]);
	job->fd[stream] = -1;
}

static void drop_input(struct job *job)
{
	free(job->input);
	job->input = NULL;
}

static struct job *running_job(uint32_t id)
{
	for (struct job *job = jobs; job < jobs + MAX_JOBS; job++)
		if (job->pid && job->id == id)
			return job;
	return NULL;
}

static struct job *free_job(void)
{
	for (struct job *job = jobs; job < jobs + MAX_JOBS; job++)
		if (!job->pid && job->fd[1] < 0 && job->fd[2] < 0)
			return job;
	errno = EAGAIN;
	return NULL;
}

/* In the child: shed what is special about the agent, and become the command. */
static _Noreturn void execute(char *words, size_t length)
{
	char **argv = calloc(length + 1, sizeof(*argv));
	sigset_t none;
	size_t argc = 0;

	if (!argv)
		err(CANNOT_RUN, "calloc");
	for (char *word = words; word < words + length; word += strlen(word) + 1)
		argv[argc++] = word;

	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	signal(SIGPIPE, SIG_DFL);
	setpriority(PRIO_PROCESS, 0, 0);
	if (chdir("/work"))
		err(CANNOT_RUN, "/work");

	execvp(argv[0], argv);
	err(errno == ENOENT ? NOT_FOUND : CANNOT_RUN, "%s", argv[0]);
}

static bool open_pipes(struct job *job, int theirs[3])
{
	for (int stream = 0; stream < 3; stream++) {
		int ends[2];

		if (pipe2(ends, O_CLOEXEC))
			return false;
		/* So that a command that drops root can still open /dev/stdout. */
		fchmod(ends[0], 0666);
		job->fd[stream] = ends[stream == 0];
		theirs[stream] = ends[stream != 0];
	}
	return true;
}

static bool open_terminal(struct job *job, int theirs[3])
{
	if (openpty(&job->fd[1], &theirs[0], NULL, NULL, NULL))
		return false;
	fcntl(job->fd[1], F_SETFD, FD_CLOEXEC);
	job->fd[0] = fcntl(job->fd[1], F_DUPFD_CLOEXEC, 0);
	return job->fd[0] >= 0;
}

static bool spawn(struct job *job, char *words, size_t length)
{
	int theirs[3] = { -1, -1, -1 };
	pid_t pid = -1;
	int error;

	if (job->terminal ? open_terminal(job, theirs) : open_pipes(job, theirs))
		pid = fork();
	if (pid == 0) {
		if (job->terminal) {
			login_tty(theirs[0]);
		} else {
			setsid();
			for (int stream = 0; stream < 3; stream++)
				dup2(theirs[stream], stream);
		}
		execute(words, length);
	}

	error = errno;
	for (int stream = 0; stream < 3; stream++) {
		if (theirs[stream] >= 0)
			close(theirs[stream]);
		if (pid < 0)
			close_stream(job, stream);
		else if (job->fd[stream] >= 0)
			fcntl(job->fd[stream], F_SETFL, O_NONBLOCK);
	}
	errno = error;
	job->pid = pid < 0 ? 0 : pid;
	return pid > 0;
}

static void start(const struct header *header, char *words)
{
	struct job *job = free_job();
	char message[128];
	int length;

	if (job) {
		job->id = header->job;
		job->terminal = header->kind == RUN_TERMINAL;
		if (spawn(job, words, header->length))
			return;
	}
	length = snprintf(message, sizeof(message), "adelie-agent: cannot start a command: %m\n");
	send_frame(STDERR, header->job, message, length);
	send_exit(header->job, CANNOT_RUN);
}

/* Pass on one chunk of output, and return its size. */
static size_t forward_output(struct job *job, int stream)
{
	static char chunk[CHUNK];
	ssize_t n;

	if (job->fd[stream] < 0)
		return 0;
	n = read(job->fd[stream], chunk, sizeof(chunk));
	if (n > 0 && job->pid)
		send_frame(stream == 1 ? STDOUT : STDERR, job->id, chunk, n);
	else if (n == 0 || (n < 0 && errno != EAGAIN))
		close_stream(job, stream);
	return n > 0 ? n : 0;
}

static void write_input(struct job *job)
{
	ssize_t n = write(job->fd[0], job->input + job->input_written,
			  job->input_length - job->input_written);

	if (n >= 0)
		job->input_written += n;
	else if (errno != EAGAIN)
		close_stream(job, 0);

	if (job->fd[0] < 0) {
		/* Nobody reads it. The host sends no more until it hears INPUT_TAKEN. */
		drop_input(job);
	} else if (job->input_written == job->input_length) {
		drop_input(job);
		send_frame(INPUT_TAKEN, job->id, NULL, 0);
	}
}

static void finish(struct job *job, int status)
{
	/* Send what it wrote, but stop at a pipe's worth: a daemon could write for ever. */
	for (int stream = 1; stream < 3; stream++) {
		int left = job->terminal ? 2 * CHUNK : fcntl(job->fd[stream], F_GETPIPE_SZ);
		size_t n;

		while (left > 0 && (n = forward_output(job, stream)))
			left -= n;
	}
	send_exit(job->id, WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
	job->pid = 0;
	close_stream(job, 0);
	drop_input(job);
}

static void reap(int signals)
{
	struct signalfd_siginfo info;
	int status;
	pid_t pid;

	if (read(signals, &info, sizeof(info)) < 0)
		err(1, "read signal");
	while ((pid = waitpid(-1, &status, WNOHANG)) > 0)
		for (struct job *job = jobs; job < jobs + MAX_JOBS; job++)
			if (job->pid == pid)
				finish(job, status);
}

static void write_kernel_log(const char *line, size_t length)
{
	int log = open("/dev/kmsg", O_WRONLY | O_CLOEXEC);

	if (log < 0 || write(log, line, length) < 0)
		warn("/dev/kmsg");
	close(log);
}

static void take_input(struct job *job, const char *data, size_t length)
{
	if (!length) {
		close_stream(job, 0);
	} else if (job->fd[0] >= 0 && !job->input) {
		job->input = malloc(length);
		if (!job->input)
			err(1, "malloc");
		memcpy(job->input, data, length);
		job->input_length = length;
		job->input_written = 0;
	}
}

static void kill_job(struct job *job)
{
	/* It has no process group yet if it has not run since the fork. */
	if (kill(-job->pid, SIGKILL))
		kill(job->pid, SIGKILL);
}

static void serve_frame(void)
{
	static char payload[MAX_PAYLOAD + 1];
	struct header header;
	struct job *job;

	receive(&header, sizeof(header));
	if (header.length > MAX_PAYLOAD)
		errx(1, "a frame of %u bytes is too long", header.length);
	receive(payload, header.length);
	payload[header.length] = '\0';
	job = running_job(header.job);

	switch (header.kind) {
	case RUN:
	case RUN_TERMINAL:
		start(&header, payload);
		break;
	case INPUT:
		if (job)
			take_input(job, payload, header.length);
		break;
	case RESIZE:
		if (job && job->terminal && header.length == sizeof(struct winsize))
			ioctl(job->fd[1], TIOCSWINSZ, payload);
		break;
	case KILL:
		if (job)
			kill_job(job);
		break;
	case PING:
		send_frame(PONG, 0, NULL, 0);
		break;
	case LOG:
		write_kernel_log(payload, header.length);
		break;
	default:
		errx(1, "unknown frame %u", header.kind);
	}
}

static void serve_events(int signals)
{
	static struct pollfd fds[2 + 3 * MAX_JOBS];
	static struct job *owners[2 + 3 * MAX_JOBS];
	nfds_t count = 0;

	fds[count++] = (struct pollfd){ .fd = from_host, .events = POLLIN };
	fds[count++] = (struct pollfd){ .fd = signals, .events = POLLIN };
	for (struct job *job = jobs; job < jobs + MAX_JOBS; job++) {
		for (int stream = job->input ? 0 : 1; stream < 3; stream++) {
			if (job->fd[stream] < 0)
				continue;
			owners[count] = job;
			fds[count].fd = job->fd[stream];
			fds[count++].events = stream ? POLLIN : POLLOUT;
		}
	}
	if (poll(fds, count, -1) < 0) {
		if (errno == EINTR || errno == ENOMEM)
			return;
		err(1, "poll");
	}

	for (nfds_t i = 2; i < count; i++) {
		if (!fds[i].revents)
			continue;
		if (fds[i].events == POLLOUT)
			write_input(owners[i]);
		else
			forward_output(owners[i], fds[i].fd == owners[i]->fd[1] ? 1 : 2);
	}
	if (fds[1].revents)
		reap(signals);
	if (fds[0].revents)
		serve_frame();
}

/* No load may outlast the connection. A child that cannot become its command exits too. */
static void kill_jobs(void)
{
	for (struct job *job = jobs; job < jobs + MAX_JOBS && getpid() == agent_pid; job++)
		if (job->pid)
			kill_job(job);
}

int main(int argc, char **argv)
{
	sigset_t child_exits;
	int signals;

	if (argc > 2)
		errx(2, "usage: adelie-agent [PORT]");
	if (argc == 2)
		from_host = to_host = open(argv[1], O_RDWR | O_CLOEXEC);
	if (from_host < 0)
		err(1, "%s", argv[1]);
	agent_pid = getpid();
	atexit(kill_jobs);

	sigemptyset(&child_exits);
	sigaddset(&child_exits, SIGCHLD);
	sigprocmask(SIG_BLOCK, &child_exits, NULL);
	signals = signalfd(-1, &child_exits, SFD_CLOEXEC);
	if (signals < 0)
		err(1, "signalfd");
	signal(SIGPIPE, SIG_IGN);

	/* The host takes silence for a hang, so we must get to run under any load. */
	setpriority(PRIO_PROCESS, 0, -20);

	clearenv();
	setenv("PATH", "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", 1);
	setenv("HOME", "/root", 1);

	for (struct job *job = jobs; job < jobs + MAX_JOBS; job++)
		job->fd[0] = job->fd[1] = job->fd[2] = -1;

	send_frame(READY, 0, NULL, 0);
	for (;;)
		serve_events(signals);
}
