// SPDX-License-Identifier: GPL-2.0-only
/*
 * A task that sleeps in a module would keep the generation that it entered.
 * Take it along instead.
 *
 * The only alias addresses that it will follow are the return addresses on its
 * stacks, or those that a tracer keeps for it. While it is held off the CPU,
 * unwind it once to list the words that have to change. If the whole walk is
 * beyond doubt, change them, and count its calls over to the current generations.
 * If not, leave it for the next round.
 */
#include <linux/extable.h>
#include <linux/pid.h>
#include <linux/pid_namespace.h>
#include <linux/sched/task_stack.h>
#include <linux/xarray.h>

#include <asm/adelie_return.h>

#include "core.h"
#include "diversions.h"
#include "generation.h"
#include "sleepers.h"
#include "unwind.h"

/* Most calls end by themselves sooner than this, and are not worth a search. */
#define SEARCH_AFTER_NS		(8 * NSEC_PER_MSEC)
#define MAX_EDITS		512

enum outcome {
	UP_TO_DATE,
	MIGRATED,
	NOT_NOW,
};

/* A return address to replace, or with no @word, the call in a frame to count over */
struct edit {
	void *place;
	unsigned long word;
};

/* All under adelie_lock */
static struct edit edits[MAX_EDITS];
static unsigned int nr_edits;
/* The process IDs of the tasks that were migrated last time */
static DEFINE_XARRAY(known);
static unsigned long next_known;
static int next_pid;

static bool add_edit(void *place, unsigned long word)
{
	if (nr_edits == MAX_EDITS)
		return false;
	edits[nr_edits++] = (struct edit){ place, word };
	return true;
}

/* The module that a frame at @ip is in, or NULL if it is in no alias */
static const struct adelie_module *module_at(unsigned long ip)
{
	struct module *mod = adelie_home(ip) != ip ? __module_text_address(ip) : NULL;

	return mod ? mod->arch.adelie : NULL;
}

static unsigned long current_delta(const struct adelie_module *am)
{
	return adelie_vault.deltas[adelie_current(am)];
}

/* The frame at @state has called the one at @callee_ip, which is 0 for the innermost. */
static bool plan_address(struct unwind_state *state, unsigned long callee_ip)
{
	unsigned long *slot = unwind_get_return_address_ptr(state), *kept = NULL;
	unsigned long word = adelie_return_address(callee_ip, *slot), moved;
	const struct adelie_module *am;

	/* The unwinder cannot follow every mix of tracers, nor a probe in a task that is awake. */
	if (adelie_is_diversion(word)) {
		kept = adelie_diverted_return(state->task, slot);
		if (!kept)
			return false;
		state->ip = *kept;
	} else if (word != state->ip) {
		return false;
	}
	if (adelie_is_undoing_diversion(state->ip))
		return false;

	am = module_at(state->ip);
	/* The call slipped in as the module became dormant. */
	if (am && !adelie_current(am))
		return false;
	moved = am ? adelie_home(state->ip) + current_delta(am) : state->ip;

	if (!kept)
		word = moved;
	else if (moved != *kept && !add_edit(kept, moved))
		return false;

	if (adelie_is_ciphertext(*slot)) {
		const struct adelie_module *callee = module_at(callee_ip);

		if (!callee)
			return false;
		word ^= *(unsigned long *)(adelie_route(callee)->key_home + current_delta(callee));
	}
	return word == *slot || add_edit(slot, word);
}

static bool plan_call(struct adelie_frame *frame)
{
	const unsigned int number = frame->generation % ADELIE_MAX_GENERATIONS;
	const unsigned int route = adelie_vault.owners[number];
	const u32 way = READ_ONCE(adelie_vault.routes[route].way);

	/* The task is dying, or the module has gone. */
	if (!route || way & WAY_DORMANT)
		return false;
	return way == number || add_edit(frame, 0);
}

static bool plan(struct task_struct *task)
{
	struct unwind_state state;
	unsigned long callee_ip = 0;

	nr_edits = 0;
	unwind_start(&state, task, NULL, NULL);

	while (!unwind_done(&state) && !unwind_error(&state)) {
		struct adelie_frame *frame;

		if (state.regs && user_mode(state.regs))
			break;
		/*
		 * Code that was interrupted may have a key or an alias address
		 * in a register. An access to user memory has neither, and a
		 * user could make its fault last for ever.
		 */
		if (state.regs && !search_exception_tables(state.ip))
			return false;

		if (!plan_address(&state, callee_ip))
			return false;

		callee_ip = state.ip;
		frame = adelie_unwind_next(&state);
		if (frame && !plan_call(frame))
			return false;
	}
	return !unwind_error(&state);
}

/* The scheduler's locks are held, and order these writes before the task's next run. */
static int migrate_held(struct task_struct *task, void *unused)
{
	if (task_curr(task) || !plan(task))
		return NOT_NOW;

	for (const struct edit *edit = edits; edit < edits + nr_edits; edit++) {
		if (edit->word)
			WRITE_ONCE(*(unsigned long *)edit->place, edit->word);
		else
			adelie_transfer_call(edit->place);
	}
	return nr_edits ? MIGRATED : UP_TO_DATE;
}

/* The caller is in an RCU read-side section. */
static enum outcome migrate(struct pid *pid)
{
	struct task_struct *task = pid_task(pid, PIDTYPE_PID);
	enum outcome outcome;

	if (!task || !try_get_task_stack(task))
		return UP_TO_DATE;

	outcome = task_call_func(task, migrate_held, NULL);
	put_task_stack(task);

	adelie_totals.migrations += outcome == MIGRATED;
	return outcome;
}

/* A pass that runs out of time goes on from there in the next round. */
static void migrate_known(ktime_t deadline)
{
	unsigned long nr;
	void *entry;

	xa_for_each_start(&known, nr, entry, next_known) {
		scoped_guard(rcu) {
			if (migrate(find_pid_ns(nr, &init_pid_ns)) == UP_TO_DATE)
				xa_erase(&known, nr);
		}
		if (ktime_get() > deadline) {
			next_known = nr + 1;
			return;
		}
	}
	next_known = 0;
}

/* Try the next task. Returns false when there is none, and the search starts over. */
static bool search_step(void)
{
	struct pid *pid;

	guard(rcu)();
	pid = find_ge_pid(next_pid, &init_pid_ns);
	next_pid = pid ? pid_nr(pid) + 1 : 0;

	/* Without memory to remember the task, a later search finds it again. */
	if (pid && migrate(pid) == MIGRATED)
		xa_store(&known, pid_nr(pid), xa_mk_value(0), GFP_NOWAIT | __GFP_NOWARN);
	return pid;
}

/* If an old generation lingers, look for the tasks that hold it, for up to @budget_ns. */
void adelie_search_for_sleepers(ktime_t now, s64 budget_ns)
{
	ktime_t oldest = adelie_oldest_retirement();

	if (!oldest || now - oldest < SEARCH_AFTER_NS)
		return;

	for (now = ktime_get(); search_step() && ktime_get() < now + budget_ns; )
		;
}

/* Take along the tasks that slept through the last round. The search has as long again. */
void adelie_migrate_sleepers(ktime_t now, s64 budget_ns)
{
	if (!xa_empty(&known))
		migrate_known(ktime_get() + budget_ns);
	adelie_search_for_sleepers(now, budget_ns);
}

/* Try every task once, however long that takes. */
void adelie_migrate_all(void)
{
	if (!adelie_oldest_retirement())
		return;

	for (next_pid = 0; search_step(); )
		cond_resched();
}
