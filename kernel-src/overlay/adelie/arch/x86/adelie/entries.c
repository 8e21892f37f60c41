// SPDX-License-Identifier: GPL-2.0-only
/*
 * Whether assembly that has a wrapper is entered in ways that bypass it.
 *
 * An address can travel through memory, other modules and the kernel before
 * something adds to it, as with a table of stubs. The code that it then reaches
 * gives that away: nothing else leads there. So a stretch of assembly must not
 * have both a wrapper and code that is never referred to.
 */
#include <linux/bitmap.h>
#include <linux/slab.h>

#include <asm/text-patching.h>

#include "code.h"
#include "elf.h"
#include "entries.h"
#include "functions.h"
#include "home.h"

/* The tables that say where control goes. The others list places of every kind. */
static const char * const branch_tables[] = { "__ex_table", "__jump_table", ".altinstructions" };

/**
 * struct survey - the state of the search
 * @am: the module
 * @reached: a bit for each byte of MOD_TEXT, and then of MOD_INIT_TEXT
 * @wrapped: a function with a wrapper in the current stretch of assembly
 * @orphan: code in that stretch that nothing leads to
 * @section: the section of that stretch
 * @falls: the last instruction goes on to the next
 */
struct survey {
	struct adelie_module *am;
	unsigned long *reached;
	const struct adelie_function *wrapped;
	u8 *orphan;
	unsigned int section;
	bool falls;
};

/* Addresses outside the text share the bit after the last. */
static unsigned long bit_of(const struct survey *survey, unsigned long addr)
{
	const struct module_memory *text = &survey->am->mod->mem[MOD_TEXT];
	const struct module_memory *init = &survey->am->mod->mem[MOD_INIT_TEXT];

	if (addr - (unsigned long)text->base < text->size)
		return addr - (unsigned long)text->base;
	return text->size + min_t(unsigned long, addr - (unsigned long)init->base, init->size);
}

static int mark_branch(struct adelie_site *site, void *data)
{
	struct survey *survey = data;

	__set_bit(bit_of(survey, adelie_branch_target(site)), survey->reached);
	return 0;
}

static int mark_reloc(struct adelie_load *load, const struct adelie_reloc *reloc, void *data)
{
	unsigned long target = reloc->sym->st_value + reloc->rela->r_addend;
	struct survey *survey = data;

	/* A jump in an alternative that this CPU did not get, from the end of its operand */
	if (adelie_is_replacement(load, reloc->section))
		target += sizeof(s32);
	else if (match_string(branch_tables, ARRAY_SIZE(branch_tables),
			      adelie_section_name(load, reloc->section)) < 0)
		return 0;

	__set_bit(bit_of(survey, target), survey->reached);
	return 0;
}

static bool is_padding(const struct insn *insn)
{
	const insn_byte_t *op = insn->opcode.bytes;

	return !insn->vex_prefix.nbytes && (op[0] == INT3_INSN_OPCODE || op[0] == 0x90 ||
					    (op[0] == 0x0f && op[1] == 0x1f));
}

static bool is_indirect_jump(const struct insn *insn)
{
	return insn->opcode.bytes[0] == 0xff && !insn->vex_prefix.nbytes &&
	       X86_MODRM_REG(insn->modrm.value) == 4;
}

static bool is_dead_end(const struct insn *insn)
{
	insn_byte_t op = insn->vex_prefix.nbytes ? 0 : insn->opcode.bytes[0];

	return op == RET_INSN_OPCODE || op == JMP32_INSN_OPCODE || op == JMP8_INSN_OPCODE ||
	       is_indirect_jump(insn);
}

static int find_orphans(struct adelie_site *site, void *data)
{
	struct survey *survey = data;
	const struct adelie_load *load = site->am->load;
	const Elf64_Shdr *shdr = &load->sechdrs[site->section];
	const struct adelie_function *fn;
	char name[ADELIE_NAME_SIZE];

	if (site->c || site->section != survey->section)
		*survey = (struct survey){ site->am, survey->reached, .section = site->section };
	if (site->c)
		return 0;

	fn = adelie_function_here(site);
	if (fn && fn->wrapper >= 0) {
		survey->wrapped = fn;
		survey->falls = true;
	}
	survey->falls |= test_bit(bit_of(survey, (unsigned long)site->ip), survey->reached);
	if (is_padding(&site->insn))
		return 0;

	if (!survey->falls && !survey->orphan)
		survey->orphan = site->ip;
	survey->falls = !is_dead_end(&site->insn);

	if (!survey->orphan || !survey->wrapped)
		return 0;
	return adelie_reject(load, site->section, (unsigned long)survey->orphan - shdr->sh_addr,
			     "can only be reached by counting from an address such as that of",
			     adelie_name_offset(load, site->section, survey->wrapped->offset, name),
			     "which would be its wrapper's");
}

#define THREADED	"and each such jump to a wrapper would take more stack"

static int find_jump(struct adelie_site *site, void *unused)
{
	if (site->c || !is_indirect_jump(&site->insn))
		return 0;
	return adelie_reject_site(site, "jumps", "through a pointer", THREADED);
}

/* By the file, because the kernel patches such a jump in many ways */
static int find_retpoline(struct adelie_load *load, const struct adelie_reloc *reloc, void *unused)
{
	const u8 *code = (u8 *)load->hdr + load->sechdrs[reloc->section].sh_offset;
	unsigned long at = reloc->rela->r_offset;

	if (!strstarts(adelie_symbol_name(load, reloc->sym), "__x86_indirect_thunk_") ||
	    !adelie_section_moves(load, reloc->section) ||
	    adelie_is_replacement(load, reloc->section) ||
	    adelie_c_around(load, reloc->section, at) || !at || code[at - 1] == CALL_INSN_OPCODE)
		return 0;
	return adelie_reject(load, reloc->section, at - 1, "jumps", "through a pointer", THREADED);
}

/* Of a module that is to run far, and whose replacement instructions are still there */
int adelie_check_entries(struct adelie_module *am)
{
	struct survey survey = { am };
	int err;

	if (!am->load->wraps_assembly)
		return 0;

	survey.reached = kvcalloc(BITS_TO_LONGS(bit_of(&survey, ULONG_MAX) + 1), sizeof(long),
				  GFP_KERNEL);
	if (!survey.reached)
		return -ENOMEM;

	err = adelie_walk_code(am, mark_branch, &survey) ?:
	      adelie_walk_relocs(am->load, mark_reloc, &survey) ?:
	      adelie_walk_code(am, find_orphans, &survey);
	kvfree(survey.reached);

	if (err || !am->movable)
		return err;
	return adelie_walk_code(am, find_jump, NULL) ?:
	       adelie_walk_relocs(am->load, find_retpoline, NULL);
}
