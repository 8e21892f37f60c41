// SPDX-License-Identifier: GPL-2.0-only
/*
 * The code and tables that Adelie writes into a module: wrappers, the GOT and
 * the PLT, and how to unwind through them.
 *
 * A PLT stub changes no register and no flag, because helpers such as
 * __get_user_8 have calling conventions of their own. It is an indirect branch
 * where there was a direct one, so it takes the form that this boot's
 * mitigations prescribe. Where the CPU enforces IBT, a target without ENDBR
 * gets a retpoline too.
 */
#include <linux/adelie.h>
#include <linux/err.h>
#include <linux/uaccess.h>
#include <linux/unaligned.h>

#include <asm/ibt.h>
#include <asm/nospec-branch.h>
#include <asm/orc_types.h>
#include <asm/text-patching.h>

#include "cover.h"
#include "functions.h"
#include "generation.h"
#include "load.h"
#include "stubs.h"

#define PUSH_IMM32_OPCODE	0x68
#define PUSH_IMM32_SIZE		5

#define EMIT(p, bytes...)					\
({								\
	const u8 __bytes[] = { bytes };				\
								\
	(u8 *)memcpy(p, __bytes, sizeof(__bytes)) + sizeof(__bytes);	\
})

/* An address that is written this way is in the top 2 GB, or is 0. */
static u8 *emit_s32(u8 *p, unsigned long value)
{
	put_unaligned((u32)value, (u32 *)p);
	return p + sizeof(u32);
}

static u8 *emit_rel32(u8 *p, const void *target)
{
	return emit_s32(p, (const u8 *)target - (p + sizeof(u32)));
}

static u8 *emit_endbr(u8 *p)
{
#ifdef CONFIG_X86_KERNEL_IBT
	p = emit_s32(p, gen_endbr());
#endif
	return p;
}

/*
 * Against ITS, an indirect branch or return has to end in the upper half of a
 * cache line. A stub is the last 16 bytes of its stride, and a move keeps page
 * offsets.
 */
unsigned int adelie_plt_stride(void)
{
	return cpu_feature_enabled(X86_FEATURE_INDIRECT_THUNK_ITS) ||
	       cpu_feature_enabled(X86_FEATURE_RETHUNK) ? 64 : ADELIE_STUB_SIZE;
}

/* A retpoline stores its target, and so can carry it as an immediate. */
bool adelie_plt_uses_got(void)
{
	return !cpu_feature_enabled(X86_FEATURE_RETPOLINE) ||
	       cpu_feature_enabled(X86_FEATURE_RETPOLINE_LFENCE);
}

/* Fill the PLT, the wrappers and the padding after each with traps. */
void adelie_clear_stubs(struct adelie_module *am)
{
	memset(adelie_area_base(am, &am->plt), INT3_INSN_OPCODE,
	       adelie_moving_size(am) - am->plt.offset);
	flare_memset(adelie_area_base(am, &am->wrappers), INT3_INSN_OPCODE,
		     am->fixed.offset + am->fixed.size - am->wrappers.offset);
}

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

/* A careful wrapper has no register to spare, and passes on the stack what the others load. */
void adelie_write_wrapper(struct adelie_module *am, const struct adelie_function *fn)
{
	const unsigned long home = adelie_function_home(am->load, fn);
	const unsigned long route = (unsigned long)adelie_route(am);
	u8 *wrapper = (u8 *)adelie_wrapper(am, fn->wrapper);
	u8 code[ADELIE_WRAPPER_SIZE], *p = emit_endbr(code);
	const char *target = way_in(am, fn);

	if (adelie_needs_care(fn)) {
		p = emit_s32(EMIT(p, PUSH_IMM32_OPCODE), home);
		p = emit_s32(EMIT(p, PUSH_IMM32_OPCODE), route);
	} else {
		p = emit_s32(EMIT(p, 0x49, 0xc7, 0xc3), home);			/* mov $home, %r11 */
		p = emit_s32(EMIT(p, 0x44, 0x0f, 0xb7, 0x14, 0x25), route);	/* movzwl route, %r10d */
	}
	if (target == adelie_chaining_trampoline || target == adelie_copying_trampoline)
		p = emit_s32(EMIT(p, 0xb8), fn->stack_words);			/* mov $words, %eax */

	p = emit_rel32(EMIT(p, JMP32_INSN_OPCODE), target + (code - wrapper));
	flare_memcpy(wrapper, code, p - code);
}

/* Whether an indirect branch may go to @target, if this kernel has IBT */
static bool is_landing_place(unsigned long target)
{
#ifdef CONFIG_X86_KERNEL_IBT
	u32 insn;

	return !get_kernel_nofault(insn, (u32 *)target) && insn == gen_endbr();
#else
	return true;
#endif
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

/* Take the next @size bytes of @area for @key, which @index maps to them from now on. */
static void *claim(struct adelie_module *am, const struct adelie_area *area, struct xarray *index,
		   unsigned int *used, unsigned int size, unsigned long key)
{
	void *place = adelie_area_base(am, area) + *used * size;
	int err;

	if ((*used + 1) * size > area->size) {
		strscpy(am->load->stays_home,
			"runs at its home address: it branches to more places than its relocations name",
			ADELIE_REASON_SIZE);
		return ERR_PTR(-ERESTART);
	}
	err = xa_insert(index, key, place, GFP_KERNEL);
	if (err)
		return ERR_PTR(err);
	++*used;
	return place;
}

/* The GOT slot that holds @value, or an error */
unsigned long *adelie_got_slot(struct adelie_module *am, unsigned long value)
{
	struct adelie_load *load = am->load;
	unsigned long *slot = xa_load(&load->got, value);

	if (!slot) {
		slot = claim(am, &am->got, &load->got, &load->got_used, sizeof(*slot), value);
		if (!IS_ERR(slot))
			*slot = value;
	}
	return slot;
}

/* The register that @target jumps through, if it is one of the kernel's retpolines, or -1 */
static int retpoline_register(unsigned long target)
{
#ifdef CONFIG_MITIGATION_RETPOLINE
	unsigned long offset = target - (unsigned long)__x86_indirect_thunk_array;

	if (offset < 16 * sizeof(retpoline_thunk_t))
		return offset / sizeof(retpoline_thunk_t);
#endif
	return -1;
}

static void write_retpoline(u8 *p, unsigned long target)
{
	int reg = retpoline_register(target);

	p = EMIT(p, CALL_INSN_OPCODE, 1, 0, 0, 0,	/* call 1f */
		 INT3_INSN_OPCODE);			/* int3, for speculation */
	if (reg >= 0) {
		/* Be that retpoline, and save a second one on the way to it. */
		p = EMIT(p, 0x48 | (reg >> 3) << 2, 0x89,	/* 1: mov %reg, (%rsp) */
			 0x04 | (reg & 7) << 3, 0x24);
	} else {
		p = EMIT(p, 0x48, 0xc7, 0x04, 0x24);	/* 1: movq $target, (%rsp) */
		p = emit_s32(p, target);
	}
	*p = RET_INSN_OPCODE;
}

static int write_got_jump(struct adelie_module *am, u8 *p, unsigned long target)
{
	unsigned long *slot = adelie_got_slot(am, target);

	if (IS_ERR(slot))
		return PTR_ERR(slot);

	if (cpu_feature_enabled(X86_FEATURE_RETPOLINE_LFENCE))
		p = EMIT(p, 0x0f, 0xae, 0xe8);		/* lfence */
	p = EMIT(p, 0xff, 0x25);			/* jmp *slot(%rip) */
	emit_rel32(p, slot);
	return 0;
}

/* The PLT stub that jumps to @target, or an error */
u8 *adelie_plt_stub(struct adelie_module *am, unsigned long target)
{
	struct adelie_load *load = am->load;
	unsigned int stride = adelie_plt_stride();
	u8 *place = xa_load(&load->plt, target);
	bool written = place;
	int err = 0;
	u8 *stub;

	if (!place)
		place = claim(am, &am->plt, &load->plt, &load->plt_used, stride, target);
	if (IS_ERR(place))
		return place;

	stub = place + stride - ADELIE_STUB_SIZE;
	if (written)
		return stub;

	/* home.c has made sure that a plain return is enough, or is accepted. */
	if (cpu_feature_enabled(X86_FEATURE_RETHUNK) && target == (unsigned long)x86_return_thunk)
		*stub = RET_INSN_OPCODE;
	else if (adelie_plt_uses_got() &&
		 (!cpu_feature_enabled(X86_FEATURE_IBT) || is_landing_place(target)))
		err = write_got_jump(am, stub, target);
	else
		write_retpoline(stub, target);

	return err ? ERR_PTR(err) : stub;
}

/* Whether a stub that is interrupted at the home address @ip has a word on the stack */
static bool plt_has_pushed(unsigned long ip)
{
	const u8 *stub = (u8 *)ALIGN_DOWN(ip, ADELIE_STUB_SIZE);

	return *stub == CALL_INSN_OPCODE && ip >= (unsigned long)stub + CALL_INSN_SIZE;
}

/* How many words a wrapper has there */
static unsigned int wrapper_pushes(unsigned long ip)
{
	const u8 *first = first_instruction(ip);

	if (*first != PUSH_IMM32_OPCODE || ip < (unsigned long)first)
		return 0;
	return min((ip - (unsigned long)first) / PUSH_IMM32_SIZE, 2UL);
}

#define STUB_ORC(words) {				\
	.type		= ORC_TYPE_CALL,		\
	.sp_reg		= ORC_REG_SP,			\
	.sp_offset	= (1 + (words)) * sizeof(long),	\
	.bp_reg		= ORC_REG_UNDEFINED,		\
}

static struct orc_entry stub_orc[] __ro_after_init = { STUB_ORC(0), STUB_ORC(1), STUB_ORC(2) };

/* How to unwind from the home address @ip, if it is in code that objtool never saw */
struct orc_entry *adelie_stub_orc(const struct module *mod, unsigned long ip)
{
	const struct adelie_module *am = mod->arch.adelie;

	if (adelie_area_contains(am, &am->plt, ip))
		return &stub_orc[plt_has_pushed(ip)];
	if (adelie_area_contains(am, &am->wrappers, ip))
		return &stub_orc[wrapper_pushes(ip)];
	if (adelie_area_contains(am, &am->fixed, ip))
		return &stub_orc[0];
	return NULL;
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
