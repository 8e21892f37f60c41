// SPDX-License-Identifier: GPL-2.0-only
/*
 * What the mover asks of every CPU: a barrier, at which it also gives up its used
 * stacks, and a flush of its TLB.
 *
 * A CPU that RCU is not watching is idle, or in user mode with no tick, and runs
 * no module. It is not interrupted, and catches up as it comes back:
 *
 *	mover				a CPU that comes back
 *	  announce			  become watched
 *	  MB				  MB
 *	  if (the CPU is watched)	  if (something was announced)
 *	    interrupt it		    do it
 *
 * The barrier on the right is context tracking's own, which has one on the way
 * out too. The project's tests/ordering/ has a model of this.
 */
#include <linux/adelie.h>
#include <linux/context_tracking.h>
#include <linux/cpuhotplug.h>
#include <linux/kprobes.h>
#include <linux/sched/isolation.h>
#include <linux/smp.h>

#include <asm/tlbflush.h>

#include "core.h"
#include "cpus.h"
#include "pool.h"
#include "wakeup.h"

/* The mover changes its CPU if no call has been made there for so many rounds. */
#define LONELY_ROUNDS	8

static struct {
	unsigned long round, flush;
} announced __cacheline_aligned;

static DEFINE_PER_CPU(unsigned long, last_flush);

/* The CPUs that may run code. On their way in and out they cannot be interrupted. */
static struct cpumask running;

static noinstr __noclone void adelie_flush_here(void)
{
	if (static_cpu_has(X86_FEATURE_INVPCID)) {
		/* As invpcid_flush_all(), which need not be inlined */
		const struct { u64 pcid, addr; } all = {};

		asm volatile("invpcid %0, %1"
			     : : "m" (all), "r" ((long)INVPCID_TYPE_ALL_INCL_GLOBAL) : "memory");
	} else {
		instrumentation_begin();
		__native_tlb_flush_global(native_read_cr4());
		instrumentation_end();
	}
}

/* A probe there would enter the kernel again, before the flush was done. */
NOKPROBE_SYMBOL(native_write_cr4);

/* An NMI can interrupt the way back from idle, and so has to ask too. */
noinstr void adelie_flush_if_stale(void)
{
	const unsigned long flush = READ_ONCE(announced.flush);

	if (unlikely(raw_cpu_read(last_flush) != flush)) {
		adelie_flush_here();
		raw_cpu_write(last_flush, flush);
	}
}

static __always_inline void join_round(void)
{
	const unsigned long round = READ_ONCE(announced.round);

	if (unlikely(raw_cpu_read(adelie_pool.round) != round))
		adelie_give_up_used_stacks(raw_cpu_ptr(&adelie_pool), round);
}

/* RCU has just begun to watch this CPU. An NMI that interrupts this takes no stack. */
noinstr void adelie_catch_up(void)
{
	adelie_flush_if_stale();
	join_round();
}

static bool is_watched(int cpu)
{
	return ct_rcu_watching_cpu_acquire(cpu) & CT_RCU_WATCHING;
}

static void barrier_fn(void *unused)
{
	join_round();
}

static void flush_fn(void *unused)
{
	adelie_flush_if_stale();
}

/* Run @fn on every CPU that is watched, and wait. Preemption is off. */
static __always_inline void ask(smp_call_func_t fn)
{
	static struct cpumask others;
	const int self = smp_processor_id();
	bool any = false;
	int cpu;

	/* The mover's MB in the diagram above */
	smp_mb();

	cpumask_clear(&others);
	for_each_online_cpu(cpu) {
		if (cpu == self)
			continue;
		if (is_watched(cpu) ||
		    (fn == barrier_fn && !adelie_take_used_stacks(cpu, announced.round))) {
			__cpumask_set_cpu(cpu, &others);
			any = true;
		}
	}

	if (any) {
		__cpumask_set_cpu(self, &others);
		on_each_cpu_mask(&others, fn, NULL, true);
	} else {
		guard(irqsave)();
		fn(NULL);
	}
}

/*
 * Begin a round. Afterwards each call either has been counted in, for the mover to
 * see, or will see what the mover wrote before. Returns false if that is not
 * certain, because a CPU is coming or going.
 */
bool adelie_barrier(void)
{
	bool complete;

	WRITE_ONCE(announced.round, announced.round + 1);
	scoped_guard(preempt) {
		/* A CPU that is not marked yet starts later, and sees what the mover wrote. */
		smp_mb();
		complete = cpumask_subset(&running, cpu_online_mask);
		ask(barrier_fn);
	}
	adelie_totals.barriers++;
	adelie_renew_pools(announced.round);
	return complete;
}

/*
 * No CPU will run a module with an older translation, or is in an older walk
 * without the lock. INVLPG would not do: it drops the cached upper levels of the
 * current PCID alone, and every address space shares these tables.
 */
void adelie_flush(void)
{
	WRITE_ONCE(announced.flush, announced.flush + 1);
	scoped_guard(preempt)
		ask(flush_fn);
	adelie_totals.flushes++;
}

/* Before pages that were mapped go back to the allocator */
void adelie_flush_idle_cpus_too(void)
{
	flush_tlb_all();
	adelie_totals.flushes++;
}

static unsigned long rounds_since_call(int cpu)
{
	return READ_ONCE(announced.round) - READ_ONCE(per_cpu(adelie_pool, cpu).last_call);
}

/**
 * adelie_better_cpu() - where the mover's timer would not wake an idle CPU
 * @allowed: the CPUs that it may run on
 *
 * Return: one on which calls are made, if none are on this one; or a negative number.
 * It is never one that has been isolated.
 */
int adelie_better_cpu(const struct cpumask *allowed)
{
	int cpu;

	if (rounds_since_call(raw_smp_processor_id()) < LONELY_ROUNDS)
		return -1;
	for_each_cpu_and(cpu, allowed, cpu_active_mask) {
		if (!rounds_since_call(cpu) && !cpu_is_isolated(cpu))
			return cpu;
	}
	return -1;
}

static int cpu_comes(unsigned int cpu)
{
	cpumask_set_cpu(cpu, &running);
	return 0;
}

/* It will not pass through adelie_catch_up() when it starts again. */
static int cpu_is_dead(unsigned int cpu)
{
	struct adelie_pool *pool = per_cpu_ptr(&adelie_pool, cpu);

	adelie_give_up_used_stacks(pool, READ_ONCE(announced.round));
	cpumask_clear_cpu(cpu, &running);
	adelie_announce_work();
	return 0;
}

static int __init adelie_cpus_init(void)
{
	if (cpuhp_setup_state(CPUHP_BP_PREPARE_DYN, "x86/adelie:prepare", cpu_comes, cpu_is_dead) < 0)
		panic("adelie: cannot follow CPU hotplug\n");
	return 0;
}
core_initcall(adelie_cpus_init);
