/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The runtime is shuffled like the program. It has no relocations, so no
 * variable may start out as a pointer.
 */
#ifndef RUNTIME_H
#define RUNTIME_H

#include <linux/sched.h>
#include <linux/signal.h>
#include <asm/sigcontext.h>
#include <asm/ucontext.h>

#include "abi.h"
#include "plan.h"
#include "sys.h"

#pragma GCC visibility push(hidden)

#define MAX_OBJECTS	1024
#define MAX_THREADS	8192
#define KNOWN_SITES	64
#define MOVE_SIGNAL	64
#define BIT(signal)	(1UL << ((signal) - 1))

/*
 * The files' images lie in the arena, where nothing is executable, and the
 * code runs in the window below it. All is in reach of 32-bit distances.
 */
#define ARENA_BYTES	(1UL << 30)
#define TABLE_REACH	(-JUMP_TABLE / 8)
#define WINDOW_BYTES	(1UL << 30)
#define MAX_CODE_BYTES	(WINDOW_BYTES / 8)
#define MAX_UNITS	(1U << 21)
/* Eight times the arena's address, added to one of these, is still an address. */
#define GS_LOWEST	(1UL << 44)
#define GS_RANGE	(1UL << 44)

/* All of a file */
struct mapped {
	const char *bytes;
	u64 size, device, inode;
};

struct object {
	const char *path;
	u64 base;
	struct stamp stamp;
	struct mapped plan_file;
	const struct plan *plan;
	const struct unit *units;
	const struct fixup *fixups;
	const struct row *rows;
	const struct entry *entries;
	const struct switch_case *cases;
	const char *code;
	u32 first_unit;		/* among those of all objects */
	bool is_mapped;
};

/* A place in the code, wherever it runs */
struct place {
	const struct object *object;
	u32 unit, offset;
};

/* A mapping with code. Its units are those from @first_unit on, in any order. */
struct extent {
	u64 start;
	u32 size, first_unit, units, first_byte, bytes;
};

/* One layout of all code. Two take turns. */
struct generation {
	u64 gs, key;
	u32 *offsets;		/* by unit, from the window's start */
	u32 *order;		/* each extent's units, by offset */
	/* The first has all that was known at the shuffle, and each other a library loaded since. */
	u32 extent_count;
	struct extent extents[MAX_OBJECTS];
};

/* See outlet.c. */
struct outlet {
	u32 kept;		/* or 0 */
	bool is_log;
	bool moved;		/* Descriptor 2 may no longer be the standard error below. */
	u64 device, inode;
};

struct thread {
	u32 state, tid;
	u64 gs;
	/* While it is parked: its innermost return address, and rbp */
	u64 *slot, bp;
	u64 vdso_sp;		/* as it was before the innermost call into the vDSO */
	u32 call;		/* the last system call that it has parked for */
	bool called;		/* It has come back from one, since it last entered hook_syscall(). */
	bool has_run;		/* See idle.c. */
	struct generation *generation;

	/* See stacks.c. */
	u64 *bottom;
	bool keeps_stack;
	u64 trimmed;		/* See libraries.c. */

	/* BIT(SIGSEGV) if the program has blocked that. The kernel is not told. */
	u64 blocks_faults;
	u64 last_place;		/* the program's original address at the last move */
	u64 asked_at;
	u64 walked_at, walk_ns;	/* if its stack was deep at the last attempt to move it */

	u64 clone_flags, clone_mask;
	struct thread *child;
	bool in_vfork;		/* A child is using this thread's memory and control block. */
	struct revealed {
		u64 *slot, value;
	} *revealed;
	u32 revealed_count;
	u64 beyond_cut;		/* the original address of a frame there with something to clean up */
	struct ucontext context;
	stack_t signal_stack, own_stack;	/* as the program set it, and as we did */
	struct command *command;	/* for exec */
	size_t command_size;
	struct outlet outlet;		/* while in_vfork */

	/* Return addresses that walks have looked up in this generation */
	bool knows_sites;
	struct known_site {
		u64 check;
		struct place place;
		const struct row *row;
	} known[KNOWN_SITES];
};

_Static_assert(offsetof(struct thread, state) == THREAD_STATE && offsetof(struct thread, gs) == THREAD_GS &&
	       offsetof(struct thread, slot) == THREAD_SLOT && offsetof(struct thread, bp) == THREAD_BP &&
	       offsetof(struct thread, vdso_sp) == THREAD_VDSO_SP &&
	       offsetof(struct thread, call) == THREAD_CALL && offsetof(struct thread, called) == THREAD_CALLED &&
	       offsetof(struct thread, has_run) == THREAD_HAS_RUN, "abi.h has other offsets");

_Static_assert(sizeof(struct ucontext) == CONTEXT_BYTES, "abi.h has another size");

/* What a hook's entry saves. The hook's return address follows. */
struct registers {
	u64 arguments[6], rax, rcx, r11, rbx, r12, r13, r14, r15, bp, return_address;
};

static inline struct thread *this_thread(void)
{
	struct thread *thread;

	__asm__ volatile("movq %%fs:%c1, %0" : "=r" (thread) : "i" (TCB_THREAD));
	return thread;
}

/* For a plain address of live code, on a stack that the program is about to use */
#define forget(address) (*(volatile typeof(address) *)&(address) = 0)

/* start.c */
extern struct settings {
	char **launcher;	/* the command that shuffles another program, up to "--" */
	struct mapped images[2];	/* the launcher and the runtime */
	u64 build, period_ns;
	bool stats, backtrace, unencrypted;
} settings;

/* objects.c */
enum { RUNTIME, PROGRAM, LOADER };
extern struct object objects[MAX_OBJECTS];
extern u32 object_count, unit_count;
extern u64 arena, code_bytes;
struct mapped map_file(int file, const char *path);
struct mapped take_file(const char *path);
u64 map_image(const char *path, const struct object *object, u64 base, int code_protection);
struct object *next_object(struct mapped plan_file, const char *path);
const char *add_object(struct object *object);
bool is_unchanged(const struct object *object, int file, const struct stat *status);
const struct object *object_with_code(u64 original);
const struct row *row_at(struct place place);
u64 original_address(struct place place);
bool find_return_site(u64 original, struct place *place);
bool find_instruction(u64 original, struct place *place);

static inline bool in_arena(u64 address)
{
	return address - arena < ARENA_BYTES;
}

/* generation.c */
extern struct generation *newest;
extern u64 gate;
void set_up_generations(void);
void extend_generation(struct generation *generation, const struct object *object);
struct place place_in(u32 unit, u32 offset);
struct generation *make_generation(void);
struct generation *generation_of(u64 gs);
const struct generation *other_generation(const struct generation *generation);
void erase_generation(struct generation *generation);
u64 address_of(const struct generation *generation, struct place place);
bool locate(const struct generation *generation, u64 address, struct place *place);

/* tables.c */
void set_up_tables(struct generation *generation);
bool extend_tables(const struct generation *generation, const struct object *object);
void write_tables(const struct generation *generation, const struct object *object);
void write_slots(const struct generation *generation);
u64 jump_target(const struct generation *generation, u64 original);
bool is_callable(const struct generation *generation, u64 original);
void alias_entry(struct generation *generation, u64 original, u64 of);
void allow_jump(struct generation *generation, u64 original, struct place place);
void write_allowed_jumps(struct generation *generation);

/* libraries.c */
extern u64 libraries_end;
extern bool may_analyse, may_read_links;
void place_library(struct object *object);
long map_library(const u64 *arguments);
long unmap(u64 start, u64 size);

/* analysis.c */
const char *analyse(int file, struct mapped *plan);

/* closures.c */
bool is_for_closures(struct registers *registers);
bool enter_closure(u64 target, struct sigcontext *saved, u64 returns_to);

/* idle.c */
void note_call(u64 number, const u64 *arguments);
bool has_been_idle(struct thread *threads, u32 count);

/* stacks.c */
void set_up_stacks(void);
bool is_bottom(const struct thread *thread, const u64 *slot);
bool return_from_bottom(struct sigcontext *saved);

/* vdso.c */
u64 copy_vdso(u64 real, u64 place);
void write_vdso_entries(struct generation *generation);
bool in_vdso(u64 address);
void use_vdso_clock(bool usable);
u64 read_clock(int clock);

/* cleanups.c */
bool has_cleanups(const struct object *object, u64 original);

/* stack.c */
bool move_stack(struct thread *thread);
void print_backtrace(u64 *slot, u64 bp);
void print_last_place(const struct thread *thread);
_Noreturn void stop_at(struct registers *registers);
_Noreturn void stop_in(struct ucontext *context);

/* hooks.c */
void check_unwinding(void);
void conceal(const u64 *below);

/* shuffler.c */
#define SHUFFLER_CLONE_FLAGS (CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD | \
			      CLONE_SYSVSEM | CLONE_SETTLS | CLONE_PARENT_SETTID | CLONE_CHILD_CLEARTID)
extern bool has_threads;
extern u64 this_process;
void set_up_threads(void);
struct thread *claim_thread(void);
void forget_other_threads(void);
void start_shuffler(void);
void stop_shuffler(void);
void check_shuffler(void);
void rouse_shuffler(void);
void try_shuffler(void);
struct generation *leaving_generation(void);
bool another_is_asked(const struct thread *thread);

/* filter.c */
extern bool is_frugal;		/* A filter kills for a call that we can do without. */
bool examine_filter(struct registers *registers);

/* pace.c */
void reset_pace(void);
void give_way(struct thread *thread);
void end_giving_way(void);
void check_pace(void);

/* stats.c */
enum phase { PHASE_LAYOUT, PHASE_CODE, PHASE_TABLES, PHASE_STACKS, PHASE_ERASE, PHASES };
u64 stats_clock(void);
void reset_stats(void);
void restart_charging(void);
void charge(enum phase phase);
void count_pause(u64 since);
void print_stats(void);

/* processes.c */
void before_clone(struct registers *registers, u64 flags, u64 tls);
u64 pause_shuffling(void);
void resume_shuffling(u64 mask);
long without_shuffler(struct registers *registers);
void exit_thread(long status);

/* own_file.c */
bool is_own_link(u64 path);
long follow_own_link(const char **path);
long read_own_link(char *buffer, size_t size);

/* exec.c */
extern u32 first_late_object;
long copy_to_memory(struct mapped mapped);
long execute(int folder, const char *path, char **argv, char **envp, int flags);

/* outlet.c */
struct outlet *this_outlet(void);
void forget_writers(void);
long duplicate_high(long file, int command);
bool write_quietly(long file, const char *bytes, size_t size);
long before_close(u32 file);
void before_replacing(u32 file);
long close_range(u32 first, u32 last, long flags);
void bequeath_outlet(bool to_launcher);

/* syscalls.c */
long wait_in(long number, long a, long b, long c, long d, long e, long f);

/* signals.c */
void set_up_signals(void);
long set_action(u64 signal, const struct sigaction *action, struct sigaction *old);
long set_signal_stack(const stack_t *stack, stack_t *old);
long change_mask(int how, const u64 *mask, u64 *old, size_t size);
u64 set_mask(u64 mask);
u64 kernel_mask(u64 mask);
u64 hold_signals(void);
void release_signals(u64 mask);
long execute_file(long file, const char *path, char **argv, char **envp, int flags);

/* faults.c */
struct native {
	/* The program would have gone to an address without code, perhaps by a call. */
	bool went_astray;
	u64 address, returns_to;
	u64 lowered;	/* Its stack pointer would be higher by this, and r11 the second word there. */
};

bool examine_fault(siginfo_t *info, struct ucontext *context, struct native *native);

u64 register_value(const struct sigcontext *saved, int number);

/* handlers.c. A handler's context has this flag if an unwinder can go on from its registers. */
#define UC_IS_NATIVE	(1UL << 63)
void run_handler(__sighandler_t handler, siginfo_t *info, struct ucontext *context, u64 mask,
		 const struct native *native);

/* entry.S. To park is to make a system call while the stack may be moved. */
long park6(long number, long a, long b, long c, long d, long e, long f);
#define park(name, ...) SIX(park6, __NR_##name, __VA_ARGS__, 0, 0, 0, 0, 0, 0)
void move_self(struct thread *thread);
long spawn(u64 flags, void *stack, u32 *tid, void *tcb);
void call_handler(int signal, siginfo_t *info, void *context, __sighandler_t handler);
extern const char hook_syscall_done[], call_handler_done[];
_Noreturn void leave_thread(struct thread *thread, long status);
_Noreturn void return_from_signal(struct ucontext *copy, void *frame);
_Noreturn void enter_generation(u64 gs, u64 *stack);
_Noreturn void enter_program(u64 entry, u64 *stack);
void hook_syscall(void), hook_after_clone(void), hook_original(void), hook_setjmp(void);
void hook_reveal(void), hook_conceal(void), hook_refuse(void), just_return(void);
void hook_catch_up(void), hook_start(void), hook_leave(void), hook_arrive(void);
void call_vdso0(void), call_vdso1(void), call_vdso2(void), call_vdso3(void), call_vdso4(void);

/* gate.S */
extern const char gate_park[], gate_syscall[], gate_resume[], gate_signal[], gate_restorer[];
extern const char gate_exit[], gate_end[];
#define GATE(label) (gate + (label - gate_park))

/* What the assembly calls */
void on_signal(int signal, siginfo_t *info, struct ucontext *context);
void on_syscall(struct registers *registers), on_after_clone(struct registers *registers);
void on_original(struct registers *registers), on_new_setjmp(struct registers *registers);
void on_reveal(struct registers *registers), on_conceal(struct registers *registers);
void on_leave(struct registers *registers), on_arrive(struct registers *registers);
void on_refuse(struct registers *registers), on_start(u64 *stack);
void on_catch_up(struct registers *registers), run_shuffler(void), start(u64 *stack);

#endif
