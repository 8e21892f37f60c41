// SPDX-License-Identifier: GPL-2.0-only
/* What the rest of the kernel asks about pooled stacks. */
#include <linux/adelie.h>
#include <linux/adelie_stack.h>
#include <linux/export.h>
#include <linux/sched/task_stack.h>

#include <asm/stacktrace.h>

#include "mapper.h"
#include "stack.h"

/* Where the latest call on the stack at @addr came from, or 0 */
static __always_inline unsigned long link_of(unsigned long addr)
{
	unsigned long flags = arch_local_irq_save();
	struct adelie_stack *stack = adelie_stack_at((void *)adelie_page_private(addr, false));
	unsigned long link = stack ? READ_ONCE(stack->link) : 0;

	arch_local_irq_restore(flags);
	return link;
}

static __always_inline bool on_irq_stack(unsigned long addr)
{
	return (unsigned long)this_cpu_read(pcpu_hot.hardirq_stack_ptr) - addr < IRQ_STACK_SIZE;
}

/*
 * Describe the pooled stack at @addr, if it is one that @task is on. A task can
 * be on two, and a walk visits no type twice, so the type tells them apart.
 */
noinstr bool adelie_stack_info(unsigned long *addr, struct task_struct *task,
			       struct stack_info *info)
{
	unsigned long link;

	if (!adelie_in_stack_range((unsigned long)addr))
		return false;

	link = link_of((unsigned long)addr);
	if (!link)
		return false;

	if (link - (unsigned long)task_stack_page(task) < THREAD_SIZE)
		info->type = STACK_TYPE_ADELIE_TASK;
	else if (task == current && on_irq_stack(link))
		info->type = STACK_TYPE_ADELIE_IRQ;
	else
		return false;

	info->begin = PTR_ALIGN_DOWN(addr, THREAD_SIZE);
	info->end = (void *)info->begin + THREAD_SIZE;
	info->next_sp = (unsigned long *)link;
	return true;
}

/* The base of the pooled stack that the caller is on, if @obj is on it, or else NULL */
void *adelie_own_stack(const void *obj)
{
	unsigned long base = ALIGN_DOWN(current_stack_pointer, THREAD_SIZE);

	if (adelie_in_stack_range(base) && (unsigned long)obj - base < THREAD_SIZE)
		return (void *)base;
	return NULL;
}
EXPORT_SYMBOL(adelie_own_stack);

/* How far @stack is in use by the caller, whose stack pointer @sp may have left it */
unsigned long adelie_stack_pointer(const void *stack, unsigned long sp)
{
	if (adelie_in_stack_range(sp) && sp - (unsigned long)stack >= THREAD_SIZE)
		return link_of(sp);
	return sp;
}
