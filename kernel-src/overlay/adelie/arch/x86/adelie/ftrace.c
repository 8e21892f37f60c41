// SPDX-License-Identifier: GPL-2.0-only
/*
 * ftrace in code that runs from an alias.
 *
 * A site there can reach no trampoline of ftrace's. Whatever traces it, it calls
 * its module's stub for ftrace_regs_caller, which serves every kind of callback,
 * direct ones included. On the way to those, addresses become home addresses.
 */
#include <linux/adelie.h>
#include <linux/ftrace.h>

#include "core.h"
#include "unwind.h"

/* What the site at the home address @ip has to call, in place of @addr */
unsigned long adelie_ftrace_target(unsigned long ip, unsigned long addr)
{
	const struct adelie_module *am;

	guard(preempt)();
	am = adelie_far_at(ip);
	return am ? (unsigned long)am->ftrace_stub : addr;
}

/* The sweep has made its sites NOPs already. */
bool adelie_has_ftrace_nops(const struct module *mod)
{
	return mod && adelie_far(mod);
}

/*
 * What ftrace_regs_caller calls. The list of all callbacks is right for any site,
 * and has to be called directly: it has no ENDBR.
 */
void adelie_ftrace_dispatch(unsigned long ip, unsigned long parent_ip, struct ftrace_ops *ops,
			    struct ftrace_regs *fregs)
{
	struct pt_regs *regs = &arch_ftrace_regs(fregs)->regs;
	const unsigned long home = adelie_home(ip);
	unsigned long after_site;

	if (home != ip && adelie_returns_to_trampoline(parent_ip))
		parent_ip = ((unsigned long *)regs->bp)[1];
	regs->ip = home + MCOUNT_INSN_SIZE;
	arch_ftrace_ops_list_func(home, adelie_home(parent_ip), ops, fregs);

	/* A callback can let the task be descheduled, and so be migrated. The slot knows. */
	after_site = READ_ONCE(((unsigned long *)regs->sp)[-1]);
	regs->ip = adelie_back_to_alias(regs->ip, after_site - adelie_home(after_site));
}
