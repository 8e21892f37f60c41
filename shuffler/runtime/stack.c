// SPDX-License-Identifier: GPL-2.0-only
/*
 * Find a stack's code addresses, and translate them.
 *
 * An address says by its top bit whether it is encrypted. It is not just after
 * a call and just before a return, nor once it has been revealed: made the
 * original address, for libgcc's unwinder to read.
 */
#include <linux/time.h>

#include "runtime.h"

#define MAX_REVEALED	(1 << 20)
#define DEEP_FRAMES	256
#define FRAMES_PRINTED	32
#define SYSCALL_BYTES	2
#define VDSO_STACK	1024	/* more than it uses */

struct walk {
	const struct generation *generation;
	u64 *slot, bp;
	bool interrupted;	/* The slot is in a signal frame, and this is the stack pointer. */
	u64 sp, vdso_sp;
	struct known_site *known;	/* once the stack has turned out to be deep */

	/* What the slot holds. In the gate and the vDSO there is no row. */
	u64 address;
	struct place place;
	const struct row *row;
};

static bool is_encrypted(u64 value)
{
	return (int64_t)value < 0;
}

static u64 original_of(const struct walk *walk)
{
	return walk->place.object->base + walk->row->original + walk->place.offset - walk->row->offset;
}

static bool read_slot(struct walk *walk)
{
	u64 value = peek(walk->slot);

	walk->address = is_encrypted(value) ? value ^ walk->generation->key : value;
	walk->row = NULL;
	if (walk->address - gate < PAGE)
		return true;
	/* Only the innermost call is on record. */
	if (in_vdso(walk->address))
		return walk->interrupted && walk->vdso_sp - walk->sp < VDSO_STACK;
	if (!locate(walk->generation, walk->address, &walk->place))
		return false;
	walk->row = row_at(walk->place);
	/* This would catch unwind data that is wrong. */
	return walk->interrupted ||
	       ((walk->row->flags & ROW_RETURN_SITE) && walk->row->offset == walk->place.offset);
}

/* A deep stack has the same few addresses over and over. */
static inline bool read_slot_again(struct walk *walk)
{
	struct known_site *site;
	u64 value;

	if (!walk->known || walk->interrupted)
		return read_slot(walk);
	value = peek(walk->slot);
	site = &walk->known[(value * 0x9e3779b97f4a7c15 >> 32) % KNOWN_SITES];
	if (site->value == value && site->row) {
		walk->address = 0;
		walk->place = site->place;
		walk->row = site->row;
		return true;
	}
	if (!read_slot(walk))
		return false;
	*site = (struct known_site){ value, walk->place, walk->row };
	return true;
}

/* Go on to the next slot, which the row has to know how to find. */
static void step(struct walk *walk)
{
	u64 sp = walk->interrupted ? walk->sp : (u64)(walk->slot + 1), end;
	const struct row *row = walk->row;

	if (walk->address == GATE(gate_restorer)) {
		struct sigcontext *saved = &((struct ucontext *)sp)->uc_mcontext;

		walk->slot = (u64 *)&saved->rip;
		walk->bp = saved->rbp;
		walk->sp = saved->rsp;
		walk->interrupted = true;
		return;
	}

	if (!row) {
		end = in_vdso(walk->address) ? walk->vdso_sp : sp + 8;
	} else if (row->base == BASE_STORED) {
		end = peek((u64 *)(walk->bp + row->frame));
		walk->bp = peek((u64 *)walk->bp);
	} else {
		end = (row->base == BASE_SP ? sp : walk->bp) + row->frame;
	}
	if (row && row->saved_bp)
		walk->bp = peek((u64 *)(end + row->saved_bp));
	walk->slot = (u64 *)end - 1;
	walk->interrupted = false;
}

static bool is_last(const struct walk *walk)
{
	return walk->row && (walk->row->base == BASE_OUTERMOST || walk->row->base == BASE_UNKNOWN);
}

static bool in_program(const struct walk *walk)
{
	return walk->row && walk->place.object != &objects[RUNTIME];
}

static bool can_move(struct walk walk, struct thread *thread)
{
	const u64 *passed = NULL;	/* Wrong unwind data could lead in a circle. */

	for (u64 frames = 0; walk.slot != passed && read_slot_again(&walk); frames++, step(&walk)) {
		if (walk.row && walk.row->base == BASE_OUTERMOST)
			return true;
		if (is_last(&walk) || (walk.row && (walk.row->flags & ROW_PINNED)))
			break;
		if (frames == DEEP_FRAMES) {
			walk.known = memset(thread->known, 0, sizeof(thread->known));
			thread->walked_at = read_clock(CLOCK_MONOTONIC);
		}
		if (!(frames & (frames - 1)))
			passed = walk.slot;
	}
	return false;
}

static void translate(struct walk walk, struct thread *thread, const struct generation *to)
{
	thread->last_place = 0;
	for (; read_slot_again(&walk); step(&walk)) {
		u64 address = walk.row ? address_of(to, walk.place) : walk.address;

		if (!thread->last_place && in_program(&walk))
			thread->last_place = original_of(&walk);
		*walk.slot = is_encrypted(*walk.slot) ? address ^ to->key : address;
		if (is_last(&walk))
			break;
	}
}

/* Into the newest generation. Where that cannot be done, the stack is left as it is. */
bool move_stack(struct thread *thread)
{
	struct walk walk = { thread->generation, thread->slot, thread->bp, .vdso_sp = thread->vdso_sp };
	struct generation *to = newest;
	bool movable;

	if (thread->generation == to)
		return true;
	thread->walked_at = thread->walk_ns = 0;
	movable = can_move(walk, thread);
	walk.known = thread->walked_at ? thread->known : NULL;
	if (movable)
		translate(walk, thread, to);
	if (walk.known)
		thread->walk_ns = read_clock(CLOCK_MONOTONIC) - thread->walked_at;
	if (!movable)
		return false;
	write_allowed_jumps(to);
	thread->gs = to->gs;
	thread->generation = to;
	return true;
}

static struct walk walk_from(u64 *slot, u64 bp)
{
	return (struct walk){ this_thread()->generation, slot, bp, .vdso_sp = this_thread()->vdso_sp };
}

/* Where the program entered the runtime that a signal has interrupted. Signals are blocked. */
u64 place_in_program(struct ucontext *context)
{
	struct walk walk = walk_from((u64 *)context - 1, 0);
	u64 address = context->uc_mcontext.rip;
	/* The kernel will make the call again, or has yet to make it. */
	bool before_call = address - gate <= GATE(gate_syscall) - gate;

	for (; read_slot(&walk) && !in_program(&walk) && !is_last(&walk); step(&walk))
		;
	forget(walk.address);
	if (!in_program(&walk))
		return address;
	address = original_of(&walk);
	if ((walk.row->flags & ROW_AFTER_HOOK) && !before_call && *(uint16_t *)address == 0x050f)
		address += SYSCALL_BYTES;
	return address;
}

void print_backtrace(u64 *slot, u64 bp)
{
	struct walk walk = walk_from(slot, bp);
	u64 mask = set_mask(~BIT(SIGSEGV));

	for (int i = 0; i < FRAMES_PRINTED && read_slot(&walk); step(&walk)) {
		const struct object *object = walk.place.object;

		/* A return address is one past its call. */
		if (in_program(&walk))
			say("  #%d %s 0x%x", (u64)i++, object->path,
			    original_of(&walk) - object->base - !walk.interrupted);
		if (walk.row && walk.row->caller)
			say("  #%d %s 0x%x", (u64)i++, object->path, (u64)walk.row->caller - 1);
		if (is_last(&walk))
			break;
	}
	set_mask(mask);
}

void print_last_place(const struct thread *thread)
{
	const struct object *object = object_with_code(thread->last_place);

	if (object)
		say("  last seen at %s 0x%x", object->path, thread->last_place - object->base);
}

/* These two end a message that says why the program cannot go on. */
void stop_at(struct registers *registers)
{
	print_backtrace(&registers->return_address, registers->bp);
	give_up();
}

void stop_in(struct ucontext *context)
{
	print_backtrace((u64 *)context - 1, 0);
	give_up();
}

/* The hooks below are called from pinned code, so their thread stays in its generation. */

static bool make_original(struct walk *walk, struct registers *registers)
{
	*walk = (struct walk){ this_thread()->generation, &registers->return_address + 1 };
	if (!read_slot(walk) || !walk->row)
		return false;
	*walk->slot = original_of(walk);
	return true;
}

/* The program has read its return address, and pushed it. */
void on_original(struct registers *registers)
{
	struct walk walk;

	make_original(&walk, registers);
}

void on_new_setjmp(struct registers *registers)
{
	struct generation *generation = this_thread()->generation;
	u64 *callers = (u64 *)(generation->gs + SLOT_CALLERS);
	u32 encrypted = (&registers->return_address)[1];
	struct walk walk;

	if (!make_original(&walk, registers))
		return;
	allow_jump(generation, *walk.slot, walk.place);
	__atomic_store_n(&callers[encrypted % CALLERS], (*walk.slot - arena) << 32 | encrypted,
			 __ATOMIC_RELEASE);
}

/* This stops at a signal frame, and at what has been revealed already. */
void on_reveal(struct registers *registers)
{
	struct thread *thread = this_thread();
	struct walk walk = { thread->generation, &registers->return_address, registers->bp };

	if (!thread->revealed)
		thread->revealed = allocate(MAX_REVEALED * sizeof(*thread->revealed));
	read_slot(&walk);
	for (step(&walk); read_slot(&walk); step(&walk)) {
		if (!walk.row || walk.place.object == &objects[RUNTIME]) {
			/* To the unwinder, the stack ends here. */
			thread->cut = (struct cut){ walk.slot, *walk.slot };
			*walk.slot = 0;
			break;
		}
		if (thread->revealed_count == MAX_REVEALED)
			die("the program unwinds a stack of more than %d frames.", (u64)MAX_REVEALED);
		thread->revealed[thread->revealed_count++] = walk.slot;
		*walk.slot = original_of(&walk);
		if (is_last(&walk))
			break;
	}
}

/* The unwinder is about to return, or to jump to a landing pad. Frames below are gone. */
void on_conceal(struct registers *registers)
{
	struct thread *thread = this_thread();
	struct place place;

	for (u32 i = 0; i < thread->revealed_count; i++) {
		u64 *slot = thread->revealed[i];

		if (slot > &registers->return_address + RED_ZONE / 8 && find_return_site(*slot, &place))
			*slot = address_of(thread->generation, place) ^ thread->generation->key;
	}
	if (thread->cut.slot)
		*thread->cut.slot = thread->cut.value;
	thread->revealed_count = 0;
	thread->cut.slot = NULL;
}

void on_refuse(struct registers *registers)
{
	if ((u32)registers->arguments[0] == REFUSE_FLAGS)
		say("the program expects the flags to outlast a call through a pointer or to another file, which cannot be shuffled. It is at:");
	else
		say("the program switches stacks or changes a return address, which cannot be shuffled. It is at:");
	stop_at(registers);
}
