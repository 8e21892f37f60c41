// SPDX-License-Identifier: GPL-2.0-only
/*
 * actor as|effective UID COMMAND...	run a command under other UIDs
 * actor show				print the effective UID and the binding
 * actor thread				bind the process, and show an older thread
 * actor enter				enter the kernel in each way that a process can
 * actor ring [late]			read through io_uring's threads; bind in between if late
 */
#define _GNU_SOURCE
#include <err.h>
#include <fcntl.h>
#include <linux/io_uring.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define STACK_BYTES	(64 << 10)
#define ENTRIES		2
#define READ_IN_I386	3

#define must(condition)	do { if (!(condition)) err(1, "%s", #condition); } while (0)

static int probe;
static char byte;
static sigjmp_buf after_signal;
static pthread_barrier_t bound;

static void show(void)
{
	int file = open("/proc/thread-self/split_harden", O_RDONLY);

	must(file >= 0 && read(file, &byte, 1) == 1);
	printf("%d %c\n", geteuid(), byte);
}

static void bind_process(void)
{
	must(write(open("/proc/self/split_harden", O_WRONLY), "1", 1) == 1);
}

static void *show_later(void *unused)
{
	pthread_barrier_wait(&bound);
	show();
	return NULL;
}

static void bind_with_thread(void)
{
	pthread_t thread;

	pthread_barrier_init(&bound, NULL, 2);
	must(!pthread_create(&thread, NULL, show_later, NULL));
	bind_process();
	pthread_barrier_wait(&bound);
	pthread_join(thread, NULL);
}

static void leave_handler(int signal)
{
	siglongjmp(after_signal, 1);
}

static char *map_probe(void)
{
	char *pages = mmap(NULL, STACK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE, probe, 0);

	must(pages != MAP_FAILED);
	return pages;
}

/* The kernel touches the signal's stack on its way back from an interrupt. */
static void be_interrupted(void)
{
	struct sigaction action = { .sa_handler = leave_handler, .sa_flags = SA_ONSTACK };

	must(!sigaltstack(&(stack_t){ .ss_sp = map_probe(), .ss_size = STACK_BYTES }, NULL));
	must(!sigaction(SIGUSR1, &action, NULL));
	if (sigsetjmp(after_signal, 1))
		return;
	if (!fork()) {
		usleep(200000);
		_exit(kill(getppid(), SIGUSR1));
	}
	for (;;)
		;
}

#define raise_exception(code)	\
	do { if (!sigsetjmp(after_signal, 1)) asm volatile(code ::: "rax", "rdx"); } while (0)

static void enter(void)
{
	long number = READ_IN_I386;

	must(!read(probe, &byte, 1));
	asm volatile("int $0x80" : "+a" (number) : "b" (probe), "c" (&byte), "d" (1) : "memory");
	byte = *(volatile char *)map_probe();

	signal(SIGFPE, leave_handler);
	signal(SIGILL, leave_handler);
	signal(SIGTRAP, leave_handler);
	raise_exception("xorl %%eax, %%eax; divl %%eax");
	raise_exception("ud2");
	raise_exception("int3");
	raise_exception("pushq $0x100; popfq; nop");
	be_interrupted();
}

struct ring {
	int file;
	struct io_uring_params params;
	char *queues;
	struct io_uring_sqe *entries;
};

static struct ring make_ring(unsigned int flags)
{
	struct ring ring = { .params = { .flags = flags } };
	int access = PROT_READ | PROT_WRITE;

	must((ring.file = syscall(SYS_io_uring_setup, ENTRIES, &ring.params)) >= 0);
	ring.queues = mmap(NULL, 4096, access, MAP_SHARED, ring.file, IORING_OFF_SQ_RING);
	ring.entries = mmap(NULL, 4096, access, MAP_SHARED, ring.file, IORING_OFF_SQES);
	must(ring.queues != MAP_FAILED && ring.entries != MAP_FAILED);
	return ring;
}

/* With IOSQE_IO_LINK the request is a NOP, and the real one follows it as task work. */
static void submit(struct ring *ring, int opcode, int flags)
{
	unsigned int *tail = (unsigned int *)(ring->queues + ring->params.sq_off.tail);
	unsigned int *indices = (unsigned int *)(ring->queues + ring->params.sq_off.array);
	unsigned int count = flags & IOSQE_IO_LINK ? 2 : 1;

	for (unsigned int i = 0; i < count; i++) {
		ring->entries[i] = (struct io_uring_sqe){
			.opcode = i == count - 1 ? opcode : IORING_OP_NOP,
			.flags = i ? 0 : flags, .fd = probe, .addr = (long)&byte, .len = 1,
		};
		indices[(*tail + i) % ENTRIES] = i;
	}
	__atomic_fetch_add(tail, count, __ATOMIC_RELEASE);
	must(syscall(SYS_io_uring_enter, ring->file, count, count,
		     IORING_ENTER_GETEVENTS | IORING_ENTER_SQ_WAKEUP, NULL, 0) >= 0);
	*(unsigned int *)(ring->queues + ring->params.cq_off.head) += count;
}

/* Opened so, the file may be read by the polling thread itself. */
static void use_rings(int late)
{
	struct ring plain = make_ring(0), polled = make_ring(IORING_SETUP_SQPOLL);

	must(!fcntl(probe, F_SETFL, O_NONBLOCK));
	if (late) {
		submit(&plain, IORING_OP_NOP, IOSQE_ASYNC);
		submit(&polled, IORING_OP_NOP, 0);
		bind_process();
	}
	submit(&plain, IORING_OP_READ, IOSQE_ASYNC);
	submit(&polled, IORING_OP_READ, 0);
	submit(&polled, IORING_OP_READ, IOSQE_IO_LINK);
}

int main(int argc, char **argv)
{
	const char *what = argc > 1 ? argv[1] : "";

	if (argc > 3) {
		uid_t uid = atoi(argv[2]);

		must(!(strcmp(what, "as") ? seteuid(uid) : setresuid(uid, uid, uid)));
		execvp(argv[3], argv + 3);
		err(1, "%s", argv[3]);
	}

	must((probe = open("/proc/split_probe", O_RDONLY)) >= 0);
	if (!strcmp(what, "show"))
		show();
	else if (!strcmp(what, "thread"))
		bind_with_thread();
	else if (!strcmp(what, "enter"))
		enter();
	else if (!strcmp(what, "ring"))
		use_rings(argc > 2);
	else
		errx(2, "see the top of actor.c");
	return 0;
}
