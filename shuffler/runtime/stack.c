// SPDX-License-Identifier: GPL-2.0-only
/*
 * Find a stack's code addresses, and translate them.
 *
 * An address says by its top bit whether it is encrypted. It is not just after
 * a call and just before a return, nor once it has been revealed: made the
 * original address, for libgcc's unwinder to read.
 */
#include <linux/time.h>

#include "walk.h"

#define DEEP_FRAMES	256
#define SITE_PROBES	8
#define GOLDEN		0x9e3779b97f4a7c15
#define FRAMES_PRINTED	32
#define VDSO_STACK	1024	/* more than it uses */

static bool look_up(struct walk *walk)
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

struct known_site *known_sites(struct thread *thread)
{
	if (!thread->knows_sites)
		memset(thread->known, 0, sizeof(thread->known));
	thread->knows_sites = true;
	return thread->known;
}

/* A signal's handler may find an entry half written. It then stands for no value that occurs. */
static inline u64 value_of(const struct known_site *site)
{
	u64 place = (u64)site->place.unit << 32 | site->place.offset;

	return site->check ^ (((u64)site->row * GOLDEN + (u64)site->place.object) * GOLDEN + place) * GOLDEN;
}

/* Where the value is, or else belongs. Two of one recursion must not keep pushing each other out. */
static inline struct known_site *site_for(struct known_site *known, u64 value)
{
	u64 first = value * GOLDEN >> 32;

	for (u64 i = 0; i < SITE_PROBES; i++) {
		struct known_site *site = &known[(first + i) % KNOWN_SITES];

		if (!site->row || value_of(site) == value)
			return site;
	}
	return &known[first % KNOWN_SITES];
}

/* A deep stack has the same few addresses over and over, and so has each longjmp() of a loop. */
bool read_slot(struct walk *walk)
{
	struct known_site *site, copy;
	u64 value;

	if (!walk->known || walk->interrupted)
		return look_up(walk);
	value = peek(walk->slot);
	site = site_for(walk->known, value);
	copy = *site;
	__atomic_signal_fence(__ATOMIC_SEQ_CST);
	if (copy.row && value_of(&copy) == value) {
		walk->address = 0;
		walk->place = copy.place;
		walk->row = copy.row;
		return true;
	}
	if (!look_up(walk))
		return false;
	copy = (struct known_site){ value, walk->place, walk->row };
	copy.check = value_of(&copy);
	*site = copy;
	return true;
}

/* Go on to the next slot, which the row has to know how to find. */
void step(struct walk *walk)
{
	u64 sp = walk->interrupted ? walk->sp : (u64)(walk->slot + 1), end;
	const struct row *row = walk->row;

	if (walk->address == GATE(gate_restorer)) {
		struct sigcontext *saved = &((struct ucontext *)sp)->uc_mcontext;

		walk->slot = (u64 *)&saved->rip;
		walk->bp = saved->rbp;
		walk->sp = saved->rsp;
		walk->interrupted = true;
		walk->registers = saved;
		return;
	}

	if (!row) {
		end = in_vdso(walk->address) ? walk->vdso_sp : sp + 8;
	} else if (row->base == BASE_STORED) {
		end = peek((u64 *)(walk->bp + row->frame));
		walk->bp = peek((u64 *)walk->bp);
	} else if (row->base == BASE_REGISTER) {
		end = register_value(walk->registers, row->via) + row->frame;
	} else if (row->base == BASE_LOADED) {
		end = (row->via == RSP ? sp + 8 * row->lowered : register_value(walk->registers, row->via)) + row->frame;
		end += row->index ? 8 * register_value(walk->registers, row->index) : 0;
		end = peek((u64 *)end) + row->addend;
	} else {
		end = (row->base == BASE_SP ? sp : walk->bp) + row->frame;
	}
	if (row && (row->flags & ROW_BP_FROM_SP))
		walk->bp = peek((u64 *)(sp + row->saved_bp) + row->lowered);
	else if (row && row->saved_bp)
		walk->bp = peek((u64 *)(end + row->saved_bp));
	/* A function that has saved nothing has left its caller's registers as they were. */
	if (!row || end != sp + 8)
		walk->registers = NULL;
	walk->slot = (u64 *)end - 1;
	walk->interrupted = false;
}

static bool can_move(struct walk walk, struct thread *thread)
{
	const u64 *passed = NULL;	/* Wrong unwind data could lead in a circle. */

	for (u64 frames = 0; walk.slot != passed; frames++, step(&walk)) {
		if (!read_slot(&walk))
			return is_bottom(thread, walk.slot);
		if (walk.row && walk.row->base == BASE_OUTERMOST)
			return true;
		if (is_last(&walk) || (walk.row && (walk.row->flags & ROW_PINNED)))
			break;
		if (frames == DEEP_FRAMES) {
			walk.known = known_sites(thread);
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
	for (; read_slot(&walk); step(&walk)) {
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
	thread->knows_sites = false;
	write_allowed_jumps(to);
	thread->gs = to->gs;
	thread->generation = to;
	return true;
}

struct walk walk_from(u64 *slot, u64 bp)
{
	return (struct walk){ this_thread()->generation, slot, bp, .vdso_sp = this_thread()->vdso_sp };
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
