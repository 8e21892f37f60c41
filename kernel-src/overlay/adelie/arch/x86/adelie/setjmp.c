// SPDX-License-Identifier: GPL-2.0-only
/*
 * A module's own setjmp() and longjmp(), such as those of a Lua interpreter,
 * become jumps to leap.S. They are known by their names, as GCC knows them, and
 * have to do nothing but move eight words between registers and their buffer.
 */
#include <asm/nospec-branch.h>
#include <asm/text-patching.h>

#include "code.h"
#include "elf.h"
#include "emit.h"
#include "functions.h"
#include "leaps.h"
#include "operands.h"
#include "setjmp.h"

/**
 * struct half - one of the two functions
 * @start: its home address
 * @size: up to the end of its return
 * @takes_value: it has a second argument
 */
struct half {
	u8 *start;
	unsigned int size;
	bool takes_value;
};

/* The assembly function of this name, if only direct calls from its own module reach it */
static const struct adelie_function *find(const struct adelie_load *load, const char *name)
{
	Elf64_Sym *syms;
	const unsigned int nr_syms = adelie_symbols(load, &syms);

	for (const Elf64_Sym *sym = syms; sym < syms + nr_syms; sym++) {
		const struct adelie_function *fn;

		if (ELF64_ST_TYPE(sym->st_info) != STT_FUNC ||
		    strcmp(adelie_symbol_name(load, sym), name) ||
		    !adelie_section_moves(load, sym->st_shndx))
			continue;
		fn = adelie_function_at(load, sym->st_shndx, adelie_symbol_offset(load, sym));
		return fn && !fn->size && fn->wrapper < 0 ? fn : NULL;
	}
	return NULL;
}

static bool is_harmless(const struct adelie_operands *ops)
{
	switch (ops->opcode) {
	case MOV_OUT:
	case MOV_IN:
	case LEA:
		return ops->rm != NO_REG || (!ops->indexed && (ops->base == RDI || ops->base == RSP));
	case 0x00 ... 0x3b:		/* arithmetic */
	case 0x83 ... 0x85:
	case 0xb8:			/* mov $imm */
	case 0x0f40 ... 0x0f4f:		/* cmov */
		return ops->rm != NO_REG;
	case 0xff:			/* inc */
		return ops->rm != NO_REG && !ops->reg;
	case 0x0f1e ... 0x0f1f:		/* endbr64, and the NOP that seals it */
		return true;
	default:
		return false;
	}
}

static bool is_return_thunk(unsigned long target)
{
	return cpu_feature_enabled(X86_FEATURE_RETHUNK) && target == (unsigned long)x86_return_thunk;
}

static bool inspect(struct adelie_module *am, const char *name, struct half *half)
{
	const struct adelie_function *fn = find(am->load, name);
	struct adelie_site site = { am };
	unsigned int words = 0;
	const Elf64_Shdr *shdr;
	u8 *end;

	if (!fn)
		return false;
	shdr = &am->load->sechdrs[fn->section];
	end = (u8 *)shdr->sh_addr + shdr->sh_size;
	*half = (struct half){ (u8 *)adelie_function_home(am->load, fn) };

	for (site.ip = half->start;
	     !insn_decode(&site.insn, site.ip, min_t(long, end - site.ip, MAX_INSN_SIZE),
			  INSN_MODE_64);
	     site.ip += site.insn.length) {
		const struct adelie_operands ops = adelie_operands_of(&site.insn);
		const unsigned int offset = site.insn.displacement.value;

		if (ops.opcode == RET_INSN_OPCODE || is_return_thunk(adelie_branch_target(&site))) {
			half->size = site.ip + site.insn.length - half->start;
			return words == GENMASK(LEAP_WORDS - 1, 0);
		}
		if (!is_harmless(&ops))
			return false;

		if (ops.base == RDI && (offset % 8 || offset / 8 >= LEAP_WORDS))
			return false;
		if (ops.base == RDI)
			words |= BIT(offset / 8);
		half->takes_value |= ops.rm == RSI || (ops.rm != NO_REG && ops.reg == RSI);
	}
	return false;
}

static u8 *redirect(const struct half *half, void *target)
{
	memset(half->start, INT3_INSN_OPCODE, half->size);
	return emit_rel32(EMIT(half->start, JMP32_INSN_OPCODE), target);
}

/* Before the sweep, which would keep the module at home for either */
void adelie_replace_setjmp(struct adelie_module *am)
{
	struct half set, jump;

	if (!inspect(am, "setjmp", &set) || !inspect(am, "longjmp", &jump))
		return;

	memcpy(redirect(&set, adelie_setjmp), ADELIE_SETJMP_MARK, sizeof(ADELIE_SETJMP_MARK) - 1);
	redirect(&jump, jump.takes_value ? adelie_longjmp : adelie_longjmp_with_one);
}
