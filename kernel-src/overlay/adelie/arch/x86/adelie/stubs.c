// SPDX-License-Identifier: GPL-2.0-only
/*
 * The GOT and the PLT, and how to unwind through the code that Adelie writes.
 *
 * A PLT stub changes no register and no flag, because helpers such as
 * __get_user_8 have calling conventions of their own. It is an indirect branch
 * where there was a direct one, so it takes the form that this boot's
 * mitigations prescribe. Where the CPU enforces IBT, a target without ENDBR
 * gets a retpoline too.
 *
 * In the near range the kernel's text is in reach, and a direct jump takes the
 * stub's place. Only the module window needs stubs, which return through the thunk.
 */
#include <linux/adelie.h>
#include <linux/err.h>
#include <linux/kallsyms.h>

#include <asm/nospec-branch.h>
#include <asm/orc_types.h>
#include <asm/text-patching.h>

#include "cover.h"
#include "elf.h"
#include "emit.h"
#include "load.h"
#include "near.h"
#include "place.h"
#include "shuffle.h"
#include "stubs.h"
#include "wrappers.h"

/* Of a stub in the PLT. In the near range each is a retpoline that ends in a jump. */
static unsigned int stub_size(void)
{
	return adelie_near ? 32 : 16;
}

/*
 * Against ITS, an indirect branch or return has to end in the upper half of a
 * cache line. A stub is the last 16 bytes of its stride, and a move keeps page
 * offsets.
 */
unsigned int adelie_plt_stride(void)
{
	const bool its = cpu_feature_enabled(X86_FEATURE_INDIRECT_THUNK_ITS) ||
			 cpu_feature_enabled(X86_FEATURE_RETHUNK);

	return its && !adelie_near ? 64 : stub_size();
}

/* A retpoline stores its target, and so can carry it as an immediate. */
bool adelie_plt_uses_got(void)
{
	return !adelie_near && (!cpu_feature_enabled(X86_FEATURE_RETPOLINE) ||
				cpu_feature_enabled(X86_FEATURE_RETPOLINE_LFENCE));
}

/* Fill the PLT, the wrappers and the padding after each with traps. */
void adelie_clear_stubs(struct adelie_module *am)
{
	memset(adelie_area_base(am, &am->plt), INT3_INSN_OPCODE,
	       am->mod->mem[MOD_TEXT].size - am->plt.offset);
	flare_memset(adelie_area_base(am, &am->wrappers), INT3_INSN_OPCODE,
		     am->fixed.size - am->wrappers.offset);
}

/* Each move writes every jump up to the last in use, so only as many are shuffled as will be. */
static unsigned int expected_jumps(const struct adelie_load *load)
{
	Elf64_Sym *syms;
	unsigned int nr_syms = adelie_symbols(load, &syms), count = 0, i;

	for_each_set_bit(i, load->imports, nr_syms)
		count += is_kernel_text(syms[i].st_value);
	return count;
}

/* Once the symbols are resolved, and before any entry is taken */
int adelie_shuffle_stubs(struct adelie_module *am)
{
	struct adelie_load *load = am->load;

	return adelie_shuffle_deck(&load->slots, am->got.size / sizeof(long)) ?:
	       adelie_shuffle_deck(&load->stubs, am->plt.size / adelie_plt_stride()) ?:
	       adelie_shuffle_deck(&load->jumps, am->jumps.size ? expected_jumps(load) : 0);
}

/* Take an entry of @size bytes in @area for @key, which @index maps to it from now on. */
static void *claim(struct adelie_module *am, const struct adelie_area *area, struct xarray *index,
		   struct adelie_deck *order, unsigned int size, unsigned long key)
{
	const unsigned int offset = adelie_deal(order) * size;
	void *place = adelie_area_base(am, area) + offset;
	int err;

	if (offset + size > area->size) {
		strscpy(am->load->stays_home,
			"runs at its home address: it branches to more places than its relocations name",
			ADELIE_REASON_SIZE);
		return ERR_PTR(-ERESTART);
	}
	err = xa_insert(index, key, place, GFP_KERNEL);
	return err ? ERR_PTR(err) : place;
}

/* The GOT slot that holds @value, or an error */
unsigned long *adelie_got_slot(struct adelie_module *am, unsigned long value)
{
	struct adelie_load *load = am->load;
	unsigned long *slot = xa_load(&load->got, value);

	if (!slot) {
		slot = claim(am, &am->got, &load->got, &load->slots, sizeof(*slot), value);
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

static int write_retpoline(struct adelie_module *am, u8 *p, unsigned long target)
{
	int reg = retpoline_register(target);
	u8 *thunk;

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
	if (!adelie_near) {
		*p = RET_INSN_OPCODE;
		return 0;
	}

	thunk = adelie_plt_stub(am, (unsigned long)x86_return_thunk);
	if (!IS_ERR(thunk))
		emit_rel32(EMIT(p, JMP32_INSN_OPCODE), thunk);
	return PTR_ERR_OR_ZERO(thunk);
}

static u8 *add_jump(struct adelie_module *am, unsigned long target)
{
	struct adelie_load *load = am->load;
	u8 *jump = claim(am, &am->jumps, &load->plt, &load->jumps, ADELIE_JUMP_SIZE, target);

	if (IS_ERR(jump))
		return jump;

	emit_rel32(EMIT(jump, JMP32_INSN_OPCODE), (void *)target);
	am->nr_jumps = max(load->jumps.size, load->jumps.dealt);
	return jump;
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

	if (adelie_near && target - __START_KERNEL_map < KERNEL_IMAGE_SIZE)
		return place ?: add_jump(am, target);

	if (!place)
		place = claim(am, &am->plt, &load->plt, &load->stubs, stride, target);
	if (IS_ERR(place))
		return place;

	stub = place + stride - stub_size();
	if (written)
		return stub;

	/* Far from the kernel, that can only be the thunk against ITS. */
	if (cpu_feature_enabled(X86_FEATURE_RETHUNK) && target == (unsigned long)x86_return_thunk)
		*stub = RET_INSN_OPCODE;
	else if (adelie_plt_uses_got() &&
		 (!boot_cpu_has(X86_FEATURE_IBT) || is_landing_place(target)))
		err = write_got_jump(am, stub, target);
	else
		err = write_retpoline(am, stub, target);

	return err ? ERR_PTR(err) : stub;
}

/* Whether a stub that is interrupted at the home address @ip has a word on the stack */
static bool plt_has_pushed(unsigned long ip)
{
	const u8 *stub = (u8 *)ALIGN_DOWN(ip, stub_size());

	return *stub == CALL_INSN_OPCODE && ip >= (unsigned long)stub + CALL_INSN_SIZE;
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
		return &stub_orc[adelie_wrapper_pushes(ip)];
	if (adelie_area_contains(am, &am->fixed, ip) || adelie_area_contains(am, &am->jumps, ip))
		return &stub_orc[0];
	return NULL;
}
