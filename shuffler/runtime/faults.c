// SPDX-License-Identifier: GPL-2.0-only
/*
 * Whose is a SIGSEGV? One that shuffling has caused ends the process, with its cause.
 * The program's own is made to look as it would natively.
 */
#include "runtime.h"

#define TABLE_BRANCH_BYTES	9
#define PROBE_AT		14
#define POPS_END		22
#define ADDRESS_BITS		47
#define CARRY_FLAG		1
#define KEY_BITS		31
/* More than the runtime's frames take */
#define NEAR_STACK		(64 << 10)

/* An indirect call or jump, as src/template/indirect.rs writes it */
struct branch {
	u64 target;
	u64 reads;	/* the address that it faults on, if it is the target that is bad */
	u64 end;	/* if it is a call */
	u64 lowered;	/* how far it has moved the stack pointer */
};

/* By the number that it has in an instruction */
u64 register_value(const struct sigcontext *c, int number)
{
	const u64 values[] = { c->rax, c->rcx, c->rdx, c->rbx, c->rsp, c->rbp, c->rsi, c->rdi,
			       c->r8, c->r9, c->r10, c->r11, c->r12, c->r13, c->r14, c->r15 };

	return values[number];
}

static bool has_bytes(u64 address, const char *bytes)
{
	struct place place;

	for (; *bytes; address++, bytes++) {
		if (!locate(this_thread()->generation, address, &place) || *(char *)address != *bytes)
			return false;
	}
	return true;
}

/* The form that keeps r11. It has pushed that and the target, and probes the entry that it loads. */
static bool read_branch_by_stack(const struct sigcontext *saved, struct branch *branch)
{
	bool probes = has_bytes(saved->rip, "\x45\x0f\xb6\x1b");
	u64 load = saved->rip - (probes ? PROBE_AT : 0), end = load + POPS_END;
	int32_t table;

	if (!has_bytes(load, "\x65\x4e\x8b\x1c\xdd"))
		return false;
	table = *(int32_t *)(load + 5);
	branch->target = *(u64 *)saved->rsp;
	branch->reads = probes ? 0 : this_thread()->generation->gs + 8 * branch->target + table;
	branch->lowered = 24 + (has_bytes(end, "\xc2") ? RED_ZONE : 0);
	while (!table && end < load + 2 * POPS_END && !has_bytes(end - 4, "\xff\x54\x24\xf8"))
		end++;
	branch->end = table ? 0 : end;
	return true;
}

/* A call, a jump, or a retpoline's push */
static bool read_branch(const struct sigcontext *saved, u64 address, struct branch *branch)
{
	const uint8_t *code = (void *)address;
	bool calls;

	if (!has_bytes(address, "\x65") || (code[1] & ~2) != 0x40 || code[2] != 0xff ||
	    (code[3] != 0x14 && code[3] != 0x24 && code[3] != 0x34) || (code[4] & 0xc7) != 0xc5)
		return false;
	calls = code[3] == 0x14;
	*branch = (struct branch){ register_value(saved, (code[1] & 2) << 2 | (code[4] >> 3 & 7)) };
	branch->reads = this_thread()->generation->gs + 8 * branch->target + (calls ? 0 : JUMP_TABLE);
	branch->end = calls ? address + TABLE_BRANCH_BYTES : 0;
	return true;
}

/* The original of an address of code, in any of its forms. 0 if it is not one. */
static u64 as_original(u64 value)
{
	const struct generation *generation = this_thread()->generation;
	struct place place;

	if (locate(generation, value, &place) || locate(generation, value ^ generation->key, &place))
		return original_address(place);
	if (object_with_code(value ^ generation->key))
		return value ^ generation->key;
	return object_with_code(value) ? value : 0;
}

static _Noreturn void stop_for(const char *deed, u64 original, const char *why,
			       struct ucontext *context)
{
	const struct object *object = object_with_code(original) ?: &objects[PROGRAM];

	say("the program %s %s 0x%x, %s.", deed, object->path, original - object->base, why);
	stop_in(context);
}

/* The runtime's own reads of what may not be there; see sys.h. */
static bool skip_checked_access(struct sigcontext *saved)
{
	const uint8_t *code = (void *)saved->rip;

	if (code[0] != CHECKED_PREFIX)
		return false;
	if (code[1] == 0xf3) {
		saved->rax = -EFAULT;
		saved->rcx = 0;
	} else {
		saved->rax = 0;
		saved->eflags |= CARRY_FLAG;
		saved->rip += 4;
	}
	return true;
}

/* A call has got as far as an empty entry. It is taken back, so that the stack can be walked. */
static bool undo_call(struct sigcontext *saved, struct branch *branch)
{
	u64 mask = set_mask(~BIT(SIGSEGV)), call = peek((u64 *)saved->rsp) - TABLE_BRANCH_BYTES;
	bool failed = read_branch(saved, call, branch) && branch->end && !peek((u64 *)branch->reads);

	set_mask(mask);
	if (!failed)
		return false;
	saved->rip = call;
	saved->rsp += 8;
	return true;
}

/* A jump leaves no trace but its target, in some register. Most go through r11 or rax. */
static void check_lost_jump(struct ucontext *context)
{
	static const uint8_t order[] = { 11, 0, 2, 1, 6, 7, 8, 9, 10, 3, 5, 12, 13, 14, 15 };

	for (size_t i = 0; i < sizeof(order); i++) {
		u64 target = register_value(&context->uc_mcontext, order[i]);

		if (object_with_code(target) && !jump_target(this_thread()->generation, target))
			stop_for("jumps to", target, "where the analysis found no way in", context);
	}
}

static void fail_branch(const struct branch *branch, siginfo_t *info, struct ucontext *context,
			struct native *native)
{
	u64 original = as_original(branch->target);
	struct place place;

	if (original)
		stop_for(branch->end ? "calls" : "jumps to", original,
			 original == branch->target ? "where the analysis found no way in" :
						      "by a return address, which cannot be shuffled",
			 context);
	/* The CPU objects to an address that is not canonical before it goes there. */
	if ((u64)(((int64_t)branch->target >> ADDRESS_BITS) + 1) > 1) {
		info->si_code = SI_KERNEL;
		info->si_addr = NULL;
		context->uc_mcontext.cr2 = 0;
		native->lowered = branch->lowered;
		return;
	}
	*native = (struct native){ true, branch->target, .lowered = branch->lowered };
	if (branch->end && locate(this_thread()->generation, branch->end, &place))
		native->returns_to = original_address(place);
}

/* Two keys differ only in their low bits, so the wrong one leads to somewhere near the window. */
static bool has_stale_key(u64 address)
{
	if (settings.unencrypted)
		return arena - 1 - address < WINDOW_BYTES;
	return address >> KEY_BITS == (arena - 1) >> KEY_BITS ||
	       address >> KEY_BITS == (arena - WINDOW_BYTES) >> KEY_BITS;
}

static void check_return(struct ucontext *context)
{
	const struct generation *now = this_thread()->generation, *before = other_generation(now);
	const char *why = "so it switches stacks or changes a return address, which cannot be shuffled";
	u64 address = context->uc_mcontext.rip, original = as_original(address);
	struct place place;

	if (locate(before, address ^ now->key ^ before->key, &place) &&
	    (row_at(place)->flags & ROW_RETURN_SITE) && row_at(place)->offset == place.offset)
		stop_for("returns through an earlier layout to", original_address(place), why, context);
	if (original)
		stop_for("goes to the original code at", original,
			 "so it changes a return address, or the analysis found no code there", context);
	/* A call of an absent weak function leads to its file's start. */
	for (u32 i = 0; i < object_count; i++) {
		if (address == objects[i].base)
			return;
	}
	if (has_stale_key(address)) {
		say("the program returns to a layout that is gone, %s.", why);
		print_last_place(this_thread());
		give_up();
	}
}

/* False if the fault has been dealt with, and true if it is the program's own */
bool examine_fault(siginfo_t *info, struct ucontext *context, struct native *native)
{
	const struct generation *generation = this_thread()->generation;
	struct sigcontext *saved = &context->uc_mcontext;
	u64 address = (u64)info->si_addr;
	bool has_address = info->si_code != SI_KERNEL, at_branch;
	struct branch branch;
	struct place place;

	if (locate(generation, saved->rip, &place) && place.object == &objects[RUNTIME]) {
		if (skip_checked_access(saved))
			return false;
		if (address - saved->rsp + NEAR_STACK < 2 * NEAR_STACK)
			return true;
		say("the runtime has met a bad pointer of the program's. It is at:");
		stop_in(context);
	}

	at_branch = read_branch(saved, saved->rip, &branch) || read_branch_by_stack(saved, &branch);
	if (at_branch ? !has_address || address == branch.reads : !saved->rip && undo_call(saved, &branch)) {
		if (!branch.lowered && enter_closure(branch.target, saved, branch.end))
			return false;
		fail_branch(&branch, info, context, native);
	} else if (!has_address && return_from_bottom(saved)) {
		return false;
	} else if (!saved->rip) {
		check_lost_jump(context);
	} else if (has_address && address == saved->rip) {
		check_return(context);
		if ((int64_t)address < 0)
			*native = (struct native){ true, address ^ generation->key };
	} else if ((int64_t)address < 0 && as_original(address)) {
		stop_for("reads through a return address to", as_original(address),
			 "which cannot be shuffled", context);
	}

	if (native->went_astray) {
		bool unmapped = is_frugal || sys(msync, native->address & -PAGE, 1, MS_ASYNC) == -ENOMEM;

		info->si_code = unmapped ? SEGV_MAPERR : SEGV_ACCERR;
		info->si_addr = (void *)native->address;
		saved->cr2 = native->address;
	}
	return true;
}
