// SPDX-License-Identifier: GPL-2.0-only
/* What a program can see of its signals, and of bad pointers in system calls. The argument chooses. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#define IS(what) (!strcmp(argv[1], what))
#define SAVED(context) ((ucontext_t *)(context))->uc_mcontext.gregs
#define BAD ((void *)16)

extern char __ehdr_start[], __etext[], **environ;
static sigjmp_buf back;
static volatile int count, outside;
static char *page;

static void handle(int signal, void (*handler)(int, siginfo_t *, void *), int flags)
{
	sigaction(signal, &(struct sigaction){ .sa_sigaction = handler, .sa_flags = SA_SIGINFO | flags }, NULL);
}

static long offset(const void *address)
{
	return address >= (void *)__ehdr_start && address < (void *)__etext ? (char *)address - __ehdr_start : -1;
}

static void show(int signal, siginfo_t *info, void *context)
{
	long before = offset((void *)SAVED(context)[REG_RIP]);

	usleep(20000);
	printf("signal %d at %ld and %ld, address %ld\n", signal, before,
	       offset((void *)SAVED(context)[REG_RIP]), offset(info->si_addr));
	siglongjmp(back, 1);
}

static void places(void)
{
	struct sock_filter filter[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_getppid, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRAP),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	int signals[] = { SIGSEGV, SIGILL, SIGFPE, SIGTRAP, SIGUSR1, SIGSYS };

	for (int i = 0; i < 6; i++)
		handle(signals[i], show, 0);
	prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
	prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){ 4, filter });
	if (!sigsetjmp(back, 1))
		count = *(volatile int *)page;
	if (!sigsetjmp(back, 1))
		__asm__ volatile("ud2");
	if (!sigsetjmp(back, 1))
		__asm__ volatile("divl %0" :: "r" (0) : "rax", "rdx");
	if (!sigsetjmp(back, 1))
		__asm__ volatile("cld; int3; cld");
	if (!sigsetjmp(back, 1))
		raise(SIGUSR1);
	if (!sigsetjmp(back, 1))
		getppid();
}

static void sample(int signal, siginfo_t *info, void *context)
{
	outside += offset((void *)SAVED(context)[REG_RIP]) < 0;
	count++;
}

static void profile(void)
{
	handle(SIGALRM, sample, 0);
	ualarm(500, 500);
	while (count < 300)
		getppid();
	ualarm(0, 0);
	printf("%d samples outside the code\n", outside);
}

static void allow(int signal, siginfo_t *info, void *context)
{
	usleep(20000);
	mprotect(page, 1, PROT_READ);
}

/* As if the missing function had returned 5 */
static void stand_in(int signal, siginfo_t *info, void *context)
{
	usleep(20000);
	SAVED(context)[REG_RAX] = 5;
	SAVED(context)[REG_RIP] = *(greg_t *)SAVED(context)[REG_RSP];
	SAVED(context)[REG_RSP] += 8;
}

static void resume(void)
{
	int (*volatile missing)(void) = NULL;
	struct sigaction after;

	handle(SIGSEGV, allow, SA_RESETHAND);
	printf("read %d\n", *(volatile int *)page);
	sigaction(SIGSEGV, NULL, &after);
	printf("reset %d\n", after.sa_handler == SIG_DFL);
	handle(SIGSEGV, stand_in, 0);
	printf("returned %d\n", missing());
}

static void *show_mask(void *name)
{
	struct sigaction action;
	sigset_t blocked, pending;

	sigprocmask(SIG_BLOCK, NULL, &blocked);
	/* A shuffle takes one that was sent to the process, and puts it back a moment later. */
	for (int looks = 1; !sigpending(&pending) && !sigismember(&pending, SIGSEGV) && looks < 10; looks++)
		usleep(5000);
	sigaction(SIGSEGV, NULL, &action);
	dprintf(1, "%s: blocked %d, pending %d, ignored %d, taken %d\n", (char *)name,
		sigismember(&blocked, SIGSEGV), sigismember(&pending, SIGSEGV),
		action.sa_handler == SIG_IGN, count);
	return NULL;
}

static void take(int signal, siginfo_t *info, void *context)
{
	count++;
	show_mask("handler");
	dprintf(1, "before it %d\n", sigismember(&((ucontext_t *)context)->uc_sigmask, SIGSEGV));
}

static void masks(char *self)
{
	sigset_t faults;
	pthread_t thread;

	sigemptyset(&faults);
	sigaddset(&faults, SIGSEGV);
	handle(SIGSEGV, take, 0);
	handle(SIGUSR1, take, 0);
	for (int to_thread = 0; to_thread < 2; to_thread++) {
		sigprocmask(SIG_BLOCK, &faults, NULL);
		pthread_create(&thread, NULL, show_mask, "thread");
		pthread_join(thread, NULL);
		raise(SIGUSR1);
		to_thread ? raise(SIGSEGV) : kill(getpid(), SIGSEGV);
		usleep(20000);
		show_mask("sent");
		sigprocmask(SIG_UNBLOCK, &faults, NULL);
		show_mask("unblocked");
	}
	signal(SIGSEGV, SIG_IGN);
	raise(SIGSEGV);
	sigprocmask(SIG_BLOCK, &faults, NULL);
	execl(self, self, "inherited", NULL);
}

static void try(long result)
{
	printf("%ld %s\n", result, strerror(errno));
	errno = 0;
}

static void pointers(char *self)
{
	try(syscall(SYS_open, BAD, O_RDONLY));
	try(syscall(SYS_readlink, "/proc/self/exe", BAD, 9));
	try(syscall(SYS_rt_sigaction, SIGUSR1, BAD, NULL, 8));
	try(syscall(SYS_rt_sigaction, SIGUSR1, NULL, BAD, 8));
	try(syscall(SYS_rt_sigprocmask, SIG_BLOCK, BAD, NULL, 8));
	try(syscall(SYS_rt_sigprocmask, -1, BAD, NULL, 8));
	try(syscall(SYS_sigaltstack, BAD, NULL));
	try(syscall(SYS_sigaltstack, NULL, BAD));
	try(syscall(SYS_execve, self, BAD, environ));
	try(syscall(SYS_execve, self, (char *[]){ self, BAD, NULL }, environ));
}

/* Its unwind data leads to where there is no memory. */
void misdescribed(volatile int *until);
__asm__(".text; .type misdescribed, @function; misdescribed: .cfi_startproc\n"
	"pushq %rbp; .cfi_def_cfa %rbp, 16; movl $64, %ebp; 1: cmpl $0, (%rdi); je 1b\n"
	"popq %rbp; .cfi_def_cfa %rsp, 8; ret; .cfi_endproc; .size misdescribed, . - misdescribed");

int main(int argc, char **argv)
{
	page = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (IS("places"))
		places();
	if (IS("profile"))
		profile();
	if (IS("resume"))
		resume();
	if (IS("masks"))
		masks(argv[0]);
	if (IS("inherited"))
		show_mask("inherited");
	if (IS("pointers"))
		pointers(argv[0]);
	if (IS("misdescribed")) {
		handle(SIGALRM, sample, 0);
		ualarm(200000, 0);
		misdescribed(&count);
	}
	return puts("done") < 0;
}
