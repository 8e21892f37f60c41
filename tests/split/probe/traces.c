// SPDX-License-Identifier: GPL-2.0-only
/*
 * A log of results and stack traces, which empties as it is read.
 */
#include <linux/hrtimer.h>
#include <linux/sched.h>
#include <linux/spinlock.h>
#include <linux/stacktrace.h>
#include <asm/irq_regs.h>

#include "probe.h"

#define FRAMES		48
#define PERIOD_NS	(1700 * NSEC_PER_USEC)

static char text[160 << 10];
static size_t length;
static DEFINE_RAW_SPINLOCK(text_lock);
static struct hrtimer sampler;

void probe_log(const char *format, ...)
{
	va_list arguments;

	guard(raw_spinlock_irqsave)(&text_lock);
	va_start(arguments, format);
	length += vscnprintf(text + length, sizeof(text) - length, format, arguments);
	va_end(arguments);
}

/* One line, innermost function first. A full log takes no more traces. */
void probe_trace(const char *tag, struct pt_regs *interrupted)
{
	unsigned long frames[FRAMES];
	unsigned int count = stack_trace_save(frames, FRAMES, 0), first = 0;

	while (interrupted && first < count && frames[first] != interrupted->ip)
		first++;
	if (first == count || length > sizeof(text) - PAGE_SIZE)
		return;

	guard(irqsave)();
	probe_log("trace %s", tag);
	for (unsigned int i = first; i < count; i++) {
		/* A return address can lie just past the end of its function. */
		probe_log(" %ps", (void *)frames[i] - !(interrupted && i == first));
	}
	probe_log("\n");
}

/* Nothing is logged meanwhile. */
ssize_t probe_read_log(struct file *file, char __user *buffer, size_t size, loff_t *offset)
{
	ssize_t copied = simple_read_from_buffer(buffer, size, offset, text, length);

	if (!copied)
		length = 0;
	return copied;
}

static enum hrtimer_restart take_sample(struct hrtimer *timer)
{
	struct pt_regs *regs = get_irq_regs();

	if (regs && !user_mode(regs) && current->mm && !in_serving_softirq())
		probe_trace("sample", regs);
	hrtimer_forward_now(timer, PERIOD_NS);
	return HRTIMER_RESTART;
}

long probe_sample(unsigned long on)
{
	if (sampler.function)
		hrtimer_cancel(&sampler);
	if (on) {
		hrtimer_init(&sampler, CLOCK_MONOTONIC, HRTIMER_MODE_REL_HARD);
		sampler.function = take_sample;
		hrtimer_start(&sampler, PERIOD_NS, HRTIMER_MODE_REL_HARD);
	}
	return on;
}
