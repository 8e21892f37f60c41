// SPDX-License-Identifier: GPL-2.0-only
/* Ordinary things that drivers do. Each must work the same whether or not the code moves. */
#include <linux/completion.h>
#include <linux/hrtimer.h>
#include <linux/jump_label.h>
#include <linux/kthread.h>
#include <linux/mm.h>
#include <linux/module.h>
#include <linux/percpu.h>
#include <linux/sched/task_stack.h>
#include <linux/smp.h>
#include <linux/sort.h>
#include <linux/static_call.h>
#include <linux/timer.h>
#include <linux/uaccess.h>
#include <linux/vmalloc.h>
#include <linux/workqueue.h>

#include <asm/text-patching.h>
#include <asm/word-at-a-time.h>

#include "probe.h"

static bool user_copy_faults(void)
{
	int __user *unmapped = (int __user *)PAGE_SIZE;
	char buf[64] = {};
	int value;

	/* The first two fault in this module's code, the others in the kernel's. */
	if (!copy_from_user(buf, unmapped, sizeof(buf)) || !clear_user(unmapped, sizeof(buf)))
		return false;
	if (get_user(value, unmapped) != -EFAULT || put_user(1, unmapped) != -EFAULT)
		return false;

	if (!user_access_begin(unmapped, sizeof(*unmapped)))
		return false;
	unsafe_put_user(1, unmapped, faulted);
	user_access_end();
	return false;
faulted:
	user_access_end();
	return true;
}

/* This fixup decodes the instruction that faulted. */
static bool zeropad_at_page_end(void)
{
	char *page = vmalloc(PAGE_SIZE);
	unsigned long word;

	if (!page)
		return false;
	memcpy(page + PAGE_SIZE - 2, "ab", 2);
	word = load_unaligned_zeropad(page + PAGE_SIZE - 2);
	vfree(page);
	return word == ('a' | 'b' << 8);
}

static DEFINE_STATIC_KEY_FALSE(key);

static noinline bool key_is_on(void)
{
	return static_branch_unlikely(&key);
}

#define KEY_TIMER_NS	(200 * NSEC_PER_USEC)

static bool met_int3, key_seen;

static enum hrtimer_restart use_key(struct hrtimer *timer)
{
	const struct jump_entry *entry = THIS_MODULE->jump_entries;

	while (jump_entry_key(entry) != &key.key)
		entry++;
	if (READ_ONCE(*(u8 *)jump_entry_code(entry)) == INT3_INSN_OPCODE)
		WRITE_ONCE(met_int3, true);
	WRITE_ONCE(key_seen, key_is_on());

	hrtimer_forward_now(timer, KEY_TIMER_NS);
	return HRTIMER_RESTART;
}

/* Flips the key until an interrupt has run into the INT3 that is in place meanwhile. */
static bool static_keys(void)
{
	static struct hrtimer timer;
	bool ok = true;

	met_int3 = false;
	migrate_disable();
	hrtimer_init(&timer, CLOCK_MONOTONIC, HRTIMER_MODE_REL_PINNED);
	timer.function = use_key;
	hrtimer_start(&timer, KEY_TIMER_NS, HRTIMER_MODE_REL_PINNED);

	for (int i = 0; i < 10000 && !READ_ONCE(met_int3); i++) {
		static_branch_enable(&key);
		ok &= VIA_POINTER(key_is_on)();
		static_branch_disable(&key);
		ok &= !VIA_POINTER(key_is_on)();
	}

	hrtimer_cancel(&timer);
	migrate_enable();
	return ok && met_int3;
}

noinline long probe_sum(long a, long b)
{
	return a + b;
}

static long difference(long a, long b)
{
	return a - b;
}

DEFINE_STATIC_CALL(probe_op, probe_sum);

static bool static_calls(void)
{
	bool ok = static_call(probe_op)(5, 3) == 8;

	static_call_update(probe_op, difference);
	ok &= static_call(probe_op)(5, 3) == 2;
	static_call_update(probe_op, probe_sum);
	return ok;
}

static DEFINE_PER_CPU(long, counter);

static void count_here(void *unused)
{
	this_cpu_inc(counter);
	this_cpu_add(counter, smp_processor_id());
	__this_cpu_write(counter, this_cpu_read(counter) * 2);
}

static bool per_cpu_variables(void)
{
	int cpu;

	for_each_online_cpu(cpu)
		per_cpu(counter, cpu) = 100;
	on_each_cpu(count_here, NULL, true);
	for_each_online_cpu(cpu) {
		if (per_cpu(counter, cpu) != (101 + cpu) * 2)
			return false;
	}
	return true;
}

static DECLARE_COMPLETION(ran);

static void timer_fn(struct timer_list *timer)
{
	complete(&ran);
}

static DEFINE_TIMER(timer, timer_fn);

/* The module moves between arming and expiry. */
static bool timers(void)
{
	bool ok;

	mod_timer(&timer, jiffies + 2);
	ok = wait_for_completion_timeout(&ran, 10 * HZ);
	timer_delete_sync(&timer);
	return ok;
}

static void work_fn(struct work_struct *work)
{
	complete(&ran);
}

static DECLARE_DELAYED_WORK(work, work_fn);

static bool work_items(void)
{
	bool ok;

	schedule_delayed_work(&work, 2);
	ok = wait_for_completion_timeout(&ran, 10 * HZ);
	cancel_delayed_work_sync(&work);
	return ok;
}

static long digits(long a, long b, long c, long d, long e, long f, long g, long h, long i)
{
	const long all[] = { a, b, c, d, e, f, g, h, i };
	long number = 0;

	for (int n = 0; n < ARRAY_SIZE(all); n++)
		number = number * 10 + all[n];
	return number;
}

static bool nine_arguments(void)
{
	return VIA_POINTER(digits)(9, 8, 7, 6, 5, 4, 3, 2, 1) == 987654321 &&
	       peer_call_with_nine(digits) == 123456790;
}

static long weighted_sum(int count, ...)
{
	va_list args;
	long sum = 0;

	va_start(args, count);
	for (int i = 1; i <= count; i++)
		sum += i * va_arg(args, int);
	va_end(args);
	return sum;
}

/* As many as a wrapper passes on: 64 of them are on the stack. */
static bool variadic_arguments(void)
{
	return VIA_POINTER(weighted_sum)(69,
					 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14,
					 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28,
					 29, 30, 31, 32, 33, 34, 35, 36, 37, 38, 39, 40, 41, 42,
					 43, 44, 45, 46, 47, 48, 49, 50, 51, 52, 53, 54, 55, 56,
					 57, 58, 59, 60, 61, 62, 63, 64, 65, 66, 67, 68, 69) ==
	       111895;
}

/* As GCC does after a call, if a register happens to hold the earlier stack pointer */
static bool arguments_dropped_by_a_copy(void)
{
	long top;

	asm volatile("movq %%rsp, %%rbx; pushq $6; pushq $7; movq (%%rsp), %0; movq %%rbx, %%rsp"
		     : "=a" (top) : : "rbx");
	return top == 7;
}

struct pair {
	long low, high;
};

/* More than a wrapper would copy without the plugin's record */
struct big {
	long word[72];
};

static struct pair ends(struct big big)
{
	return (struct pair){ big.word[0], big.word[71] };
}

static bool structures_by_value(void)
{
	struct pair pair = VIA_POINTER(ends)((struct big){ .word = { [0] = 11, [71] = 22 } });

	return pair.low == 11 && pair.high == 22;
}

static long (*const operations[])(long, long) = { probe_sum, difference };

/* The same function from a table, from code, from another file and from another module */
static bool function_pointers_compare(void)
{
	long (*const *table)(long, long) = operations;

	OPTIMIZER_HIDE_VAR(table);
	return table[0] == probe_sum && table[1] == difference && table[0] != table[1] &&
	       table[0] == probe_own_address_of_sum() &&
	       peer_own_address() == peer_own_address;
}

static bool function_pointers_have_names(void)
{
	char name[64];

	snprintf(name, sizeof(name), "%ps", difference);
	return !strcmp(name, "difference [adelie_probe]");
}

static int compare(const void *a, const void *b)
{
	return *(const int *)a - *(const int *)b;
}

static bool callbacks_from_the_kernel(void)
{
	static const int sorted[] = { 1, 2, 3, 4, 5 };
	int numbers[] = { 3, 5, 1, 4, 2 };

	sort(numbers, ARRAY_SIZE(numbers), sizeof(*numbers), compare, NULL);
	return !memcmp(numbers, sorted, sizeof(sorted));
}

static bool assembly(void)
{
	return probe_asm_square(7) == 49 && probe_asm_second(1, 2) == 2 &&
	       VIA_POINTER(probe_asm_eighth)(1, 2, 3, 4, 5, 6, 7, 8) == 8;
}

static int exit_early(void *unused)
{
	kthread_complete_and_exit(&ran, 0);
}

/* The thread never returns through its wrapper. */
static bool threads_that_exit(void)
{
	return !IS_ERR(kthread_run(exit_early, NULL, "probe-exit")) &&
	       wait_for_completion_timeout(&ran, 10 * HZ);
}

/* What DMA, debug checks and hardened usercopy ask about a buffer */
static bool stack_objects_are_known(void)
{
	long local = 0;

	return object_is_on_stack(&local) && !object_is_on_stack(&ran) &&
	       is_vmalloc_addr(&local) && vmalloc_to_page(&local);
}

#define FEATURE(fn) { #fn, fn }

const struct feature features[] = {
	FEATURE(user_copy_faults),
	FEATURE(zeropad_at_page_end),
	FEATURE(static_keys),
	FEATURE(static_calls),
	FEATURE(per_cpu_variables),
	FEATURE(timers),
	FEATURE(work_items),
	FEATURE(nine_arguments),
	FEATURE(variadic_arguments),
	FEATURE(arguments_dropped_by_a_copy),
	FEATURE(structures_by_value),
	FEATURE(function_pointers_compare),
	FEATURE(function_pointers_have_names),
	FEATURE(callbacks_from_the_kernel),
	FEATURE(assembly),
	FEATURE(threads_that_exit),
	FEATURE(stack_objects_are_known),
	{}
};
