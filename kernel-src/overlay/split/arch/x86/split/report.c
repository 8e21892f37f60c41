// SPDX-License-Identifier: GPL-2.0-only
/*
 * A check in checks.S has failed. The task dies as it does of any other oops.
 */
#define pr_fmt(fmt) "split: " fmt

#include <linux/bug.h>
#include <linux/instruction_pointer.h>
#include <linux/printk.h>

#include "split.h"

__visible void split_report_call(void)
{
	pr_emerg("refused a call to an address that starts no function, from %pB\n",
		 (void *)_RET_IP_);
	BUG();
}

__visible void split_report_stack(void *where)
{
	pr_emerg("the stack is about to run out, in %pB\n", where);
	BUG();
}
