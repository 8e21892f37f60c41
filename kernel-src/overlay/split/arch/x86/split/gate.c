// SPDX-License-Identifier: GPL-2.0-only
/*
 * The gate is the static branch at each way into the kernel. It is a NOP while
 * nothing is bound. It opens before anything is, and closes some time after.
 */
#include <linux/atomic.h>
#include <linux/cleanup.h>
#include <linux/mutex.h>
#include <linux/workqueue.h>

#include "split.h"

/* Any user can open the gate, and each change interrupts every CPU. */
#define CLOSE_DELAY HZ

DEFINE_STATIC_KEY_FALSE(split_in_use);
DECLARE_STATIC_KEY_FALSE(split_gate) __alias(split_in_use);
DEFINE_STATIC_KEY_FALSE(__hdn_split_gate);

static atomic_t holders;
static DEFINE_MUTEX(gate_lock);

static void close_gate(struct work_struct *work)
{
	guard(mutex)(&gate_lock);

	if (!atomic_read(&holders))
		static_branch_disable(&split_in_use);
}
static DECLARE_DELAYED_WORK(close_work, close_gate);

/* This sleeps. When it returns, every CPU sees the gate open. */
void split_gate_get(void)
{
	guard(mutex)(&gate_lock);

	atomic_inc(&holders);
	static_branch_enable(&split_in_use);
}

/* For a caller who knows that the gate is held meanwhile. Any context will do. */
void split_gate_get_another(void)
{
	atomic_inc(&holders);
}

void split_gate_put(void)
{
	if (atomic_dec_and_test(&holders))
		schedule_delayed_work(&close_work, CLOSE_DELAY);
}
