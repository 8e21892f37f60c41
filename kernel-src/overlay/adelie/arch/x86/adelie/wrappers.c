// SPDX-License-Identifier: GPL-2.0-only
/* Wrappers: the code at home that stands for a function, and sends calls to its alias. */
#define pr_fmt(fmt) "adelie: " fmt

#include <linux/adelie.h>
#include <linux/mutex.h>

#include <asm/text-patching.h>

#include "cover.h"
#include "emit.h"
#include "functions.h"
#include "generation.h"
#include "wrappers.h"

#define PUSH_IMM32_OPCODE	0x68
#define PUSH_IMM32_SIZE		5

unsigned long adelie_wrapper(const struct adelie_module *am, unsigned int index)
{
	return (unsigned long)adelie_area_base(am, &am->wrappers) + index * ADELIE_WRAPPER_SIZE;
}

static const u8 *first_instruction(unsigned long within_wrapper)
{
	return (u8 *)ALIGN_DOWN(within_wrapper, ADELIE_WRAPPER_SIZE) + ENDBR_INSN_SIZE;
}

/* The home address of the function behind any address inside a wrapper */
static unsigned long wrapped_function(unsigned long wrapper)
{
	const u8 *first = first_instruction(wrapper);

	return get_unaligned((s32 *)(first + (*first == PUSH_IMM32_OPCODE ? 1 : 3)));
}

/* How many words a wrapper that is interrupted at @ip has on the stack */
unsigned int adelie_wrapper_pushes(unsigned long ip)
{
	const u8 *first = first_instruction(ip);
	const unsigned long done = (ip - (unsigned long)first) / PUSH_IMM32_SIZE;

	/* The padding stands for the next wrapper's start, if that is where a tracer will go on. */
	return *first == PUSH_IMM32_OPCODE && done <= 2 ? done : 0;
}

static const char *way_in(const struct adelie_module *am, const struct adelie_function *fn)
{
	if (adelie_needs_care(fn))
		return am->movable ? adelie_careful_trampoline : adelie_careful_jump;
	if (!am->movable)
		return adelie_jump;
	if (fn->flags & ADELIE_TAIL_CALLS)
		return adelie_chaining_trampoline;
	return fn->stack_words ? adelie_copying_trampoline : adelie_trampoline;
}

/*
 * Put the wrapper of @fn, which is at @home, into @code, and return its length.
 * A careful one has no register to spare, and passes on the stack what the others load.
 */
static size_t assemble(u8 *code, const struct adelie_module *am, const struct adelie_function *fn,
		       unsigned long home)
{
	const unsigned long route = (unsigned long)adelie_route(am);
	const u8 *wrapper = (u8 *)adelie_wrapper(am, fn->wrapper);
	const char *target = way_in(am, fn);
	u8 *p = emit_endbr(code);

	if (adelie_needs_care(fn)) {
		p = emit_s32(EMIT(p, PUSH_IMM32_OPCODE), home);
		p = emit_s32(EMIT(p, PUSH_IMM32_OPCODE), route);
	} else {
		p = emit_s32(EMIT(p, 0x49, 0xc7, 0xc3), home);			/* mov $home, %r11 */
		p = emit_s32(EMIT(p, 0x44, 0x0f, 0xb7, 0x14, 0x25), route);	/* movzwl route, %r10d */
	}
	if (target == adelie_chaining_trampoline || target == adelie_copying_trampoline)
		p = emit_s32(EMIT(p, 0xb8), fn->stack_words);			/* mov $words, %eax */

	return emit_rel32(EMIT(p, JMP32_INSN_OPCODE), target + (code - wrapper)) - code;
}

void adelie_write_wrapper(struct adelie_module *am, const struct adelie_function *fn)
{
	u8 code[ADELIE_WRAPPER_SIZE];
	const size_t size = assemble(code, am, fn, adelie_function_home(am->load, fn));

	flare_memcpy((void *)adelie_wrapper(am, fn->wrapper), code, size);
}

/*
 * A wrapper reaches its function by an indirect branch, even if all the callers
 * are direct and the loader has therefore sealed it. Returns false if it never
 * had an ENDBR.
 */
bool adelie_unseal(unsigned long function)
{
#ifdef CONFIG_X86_KERNEL_IBT
	if (is_endbr(get_unaligned((u32 *)function)))
		emit_endbr((u8 *)function);
#endif
	return is_landing_place(function);
}

/**
 * adelie_callable() - find where code that stays put can call a function
 * @addr: the address of any symbol, whose module the caller has pinned
 *
 * A function that has no wrapper yet gets a careful one, which suits every
 * calling convention and needs no ENDBR.
 *
 * Return: the wrapper of a function that runs from an alias, or else @addr; or 0
 * if there is no room for a wrapper.
 */
unsigned long adelie_callable(unsigned long addr)
{
	static DEFINE_MUTEX(lock);
	struct adelie_module *am = adelie_far_at(addr);
	struct adelie_function fn = {};
	u8 code[ADELIE_WRAPPER_SIZE];
	unsigned long wrapper;

	if (!am || !adelie_is_moving_text(am, addr))
		return addr;

	guard(mutex)(&lock);
	for (;; fn.wrapper++) {
		wrapper = adelie_wrapper(am, fn.wrapper);
		if (!adelie_area_contains(am, &am->wrappers, wrapper))
			break;
		if (wrapped_function(wrapper) == addr)
			return wrapper;
	}
	if (!adelie_area_contains(am, &am->fixed, wrapper)) {
		pr_err("%s: no room for a wrapper of %ps: load the module again, or add it to adelie.stay_home\n",
		       am->mod->name, (void *)addr);
		return 0;
	}

	text_poke_copy((void *)wrapper, code, assemble(code, am, &fn, addr));
	text_poke_sync();
	WRITE_ONCE(am->wrappers.size, am->wrappers.size + ADELIE_WRAPPER_SIZE);
	return wrapper;
}

/*
 * The address to look up in @mod's symbols. A wrapper goes by the name of its
 * function, so that %ps prints what it would without Adelie.
 */
unsigned long adelie_symbol_address(const struct module *mod, unsigned long addr)
{
	const struct adelie_module *am = mod->arch.adelie;

	if (adelie_area_contains(am, &am->wrappers, addr))
		return wrapped_function(addr);
	return adelie_home(addr);
}

/* The home address of the code that a pointer to a function stands for */
unsigned long adelie_unwrap(unsigned long addr)
{
	const struct adelie_module *am;

	guard(preempt)();
	am = adelie_far_at(addr);
	return am ? adelie_symbol_address(am->mod, addr) : addr;
}
