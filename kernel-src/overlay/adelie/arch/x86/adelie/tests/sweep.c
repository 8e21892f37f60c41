// SPDX-License-Identifier: GPL-2.0-only
/* The sweep, on a few instructions in a module that is never run. */
#include <kunit/test.h>
#include <linux/adelie.h>
#include <linux/jiffies.h>
#include <linux/slab.h>
#include <linux/unaligned.h>

#include <asm/text-patching.h>

#include "../load.h"

enum { TEXT = 1, SYMBOLS, NAMES, NR_SECTIONS };

/* Like a module's memory, this is within reach of the kernel's. */
static struct {
	u8 text[PAGE_SIZE / 2];
	u8 plt[PAGE_SIZE / 2];
	u8 key[PAGE_SIZE];
	u8 got[PAGE_SIZE / 2];
	u8 constants[PAGE_SIZE / 2];
} image __aligned(PAGE_SIZE);

struct fixture {
	Elf64_Ehdr hdr;
	char no_name[1];
	Elf64_Shdr sections[NR_SECTIONS];
	struct module mod;
	struct adelie_module am;
	char stays_home[ADELIE_REASON_SIZE];
};

static int set_up(struct kunit *test)
{
	struct fixture *f = kunit_kzalloc(test, sizeof(*f), GFP_KERNEL);

	if (!f)
		return -ENOMEM;

	f->hdr.e_shnum = NR_SECTIONS;
	f->hdr.e_shstrndx = NAMES;
	f->sections[TEXT].sh_flags = SHF_ALLOC | SHF_EXECINSTR;
	f->sections[TEXT].sh_addr = (unsigned long)image.text;
	f->sections[NAMES].sh_offset = offsetof(struct fixture, no_name);

	f->mod.arch.adelie = &f->am;
	f->mod.mem[MOD_TEXT] = (struct module_memory){ .base = image.text, .size = PAGE_SIZE };
	f->mod.mem[MOD_DATA] = (struct module_memory){ .base = image.key };
	f->mod.mem[MOD_RODATA] = (struct module_memory){ .base = image.got, .size = PAGE_SIZE };
	f->am = (struct adelie_module){
		.mod		= &f->mod,
		.movable	= true,
		.plt		= { MOD_TEXT, sizeof(image.text), sizeof(image.plt) },
		.got		= { MOD_RODATA, 0, sizeof(image.got) },
	};
	test->priv = f;
	return 0;
}

/* Append an instruction that ends in the distance to @target, and return where it is. */
static u8 *emit(struct fixture *f, const char *opcode, const void *target)
{
	u8 *insn = image.text + f->sections[TEXT].sh_size;
	u8 *end = insn + strlen(opcode) + sizeof(s32);

	memcpy(insn, opcode, strlen(opcode));
	put_unaligned((const u8 *)target - end, (s32 *)end - 1);
	f->sections[TEXT].sh_size = end - image.text;
	return insn;
}

#define CALL		"\xe8"
#define JNE		"\x0f\x85"
#define LEA_TO_R9	"\x4c\x8d\x0d"
#define LOAD_RAX	"\x48\x8b\x05"

#define TARGET(insn, opcode)	((insn) + strlen(opcode) + sizeof(s32) +	\
				 get_unaligned((s32 *)((insn) + strlen(opcode))))

static int sweep(struct fixture *f)
{
	struct adelie_load *load = kzalloc(sizeof(*load), GFP_KERNEL);

	if (!load)
		return -ENOMEM;

	load->name = "a test";
	load->stays_home = f->stays_home;
	load->hdr = &f->hdr;
	load->sechdrs = f->sections;
	load->symtab = SYMBOLS;
	load->placed = true;
	xa_init(&load->got);
	xa_init(&load->plt);
	f->am.load = load;
	return adelie_module_sweep(&f->mod);
}

static void branches_that_leave_share_a_stub_by_target(struct kunit *test)
{
	struct fixture *f = test->priv;
	u8 *call = emit(f, CALL, kfree), *jump = emit(f, JNE, kfree), *other = emit(f, CALL, ksize);

	KUNIT_ASSERT_EQ(test, sweep(f), 0);
	KUNIT_EXPECT_LT(test, (size_t)(TARGET(call, CALL) - image.plt), sizeof(image.plt));
	KUNIT_EXPECT_LT(test, (size_t)(TARGET(other, CALL) - image.plt), sizeof(image.plt));
	KUNIT_EXPECT_PTR_EQ(test, TARGET(jump, JNE), TARGET(call, CALL));
	KUNIT_EXPECT_PTR_NE(test, TARGET(other, CALL), TARGET(call, CALL));
}

static void what_moves_along_is_left_alone(struct kunit *test)
{
	struct fixture *f = test->priv;
	u8 *call = emit(f, CALL, image.text), *load = emit(f, LOAD_RAX, image.constants);
	u8 *key = emit(f, LOAD_RAX, image.key);

	KUNIT_ASSERT_EQ(test, sweep(f), 0);
	KUNIT_EXPECT_PTR_EQ(test, TARGET(call, CALL), &image.text[0]);
	KUNIT_EXPECT_PTR_EQ(test, TARGET(load, LOAD_RAX), &image.constants[0]);
	KUNIT_EXPECT_PTR_EQ(test, TARGET(key, LOAD_RAX), &image.key[0]);
}

static void a_computed_address_becomes_the_home_address(struct kunit *test)
{
	struct fixture *f = test->priv;
	u8 *lea = emit(f, LEA_TO_R9, image.constants);

	KUNIT_ASSERT_EQ(test, sweep(f), 0);
	KUNIT_EXPECT_MEMEQ(test, lea, "\x49\xc7\xc1", 3);	/* mov $..., %r9 */
	KUNIT_EXPECT_EQ(test, (long)get_unaligned((s32 *)(lea + 3)), (long)image.constants);
}

static void every_other_way_out_means_home(struct kunit *test)
{
	const struct {
		const char *opcode;
		const void *target;
	} misfits[] = {
		{ LOAD_RAX, &jiffies_64 },
		{ LOAD_RAX, image.text },
		{ LEA_TO_R9, image.text },
		{ CALL, image.constants },
		{ "\x06", image.text },		/* No instruction in 64-bit mode */
	};
	struct fixture *f = test->priv;

	for (int i = 0; i < ARRAY_SIZE(misfits); i++) {
		f->sections[TEXT].sh_size = 0;
		emit(f, misfits[i].opcode, misfits[i].target);
		KUNIT_EXPECT_EQ_MSG(test, sweep(f), -ERESTART, "misfit %d", i);
	}
}

static void code_at_home_is_left_unchanged(struct kunit *test)
{
	struct fixture *f = test->priv;
	u8 *call = emit(f, CALL, kfree);

	emit(f, LOAD_RAX, &jiffies_64);
	f->am.stays_home = "is a test";

	KUNIT_ASSERT_EQ(test, sweep(f), 0);
	KUNIT_EXPECT_PTR_EQ(test, TARGET(call, CALL), (u8 *)kfree);
}

static void every_load_of_the_stack_pointer_is_a_leap(struct kunit *test)
{
	const struct {
		const char *code;
		bool leaps;
	} cases[] = {
		{ "\x48\x8b\x67\x08", true },		/* mov 8(%rdi), %rsp */
		{ "\x48\x89\xfc", true },		/* mov %rdi, %rsp */
		{ "\x48\x8d\x67\x08", true },		/* lea 8(%rdi), %rsp */
		{ "\x48\x87\x27", true },		/* xchg %rsp, (%rdi) */
		{ "\x48\x94", true },			/* xchg %rax, %rsp */
		{ "\x48\x0f\x44\xe7", true },		/* cmove %rdi, %rsp */
		{ "\x5c", true },			/* pop %rsp */
		{ "\x4c\x8b\x67\x08", false },		/* mov 8(%rdi), %r12 */
		{ "\x49\x89\xfc", false },		/* mov %rdi, %r12 */
		{ "\x41\x5c", false },			/* pop %r12 */
		{ "\x48\x8d\x64\x24\x08", false },	/* lea 8(%rsp), %rsp */
		{ "\x48\x89\xe7", false },		/* mov %rsp, %rdi */
	};
	struct fixture *f = test->priv;

	f->am.movable = false;
	for (int i = 0; i < ARRAY_SIZE(cases); i++) {
		f->sections[TEXT].sh_size = strlen(cases[i].code);
		memcpy(image.text, cases[i].code, strlen(cases[i].code));
		f->am.leaps = false;
		KUNIT_ASSERT_EQ(test, sweep(f), 0);
		KUNIT_EXPECT_EQ_MSG(test, f->am.leaps, cases[i].leaps, "case %d", i);
	}
}

static struct kunit_case cases[] = {
	KUNIT_CASE(branches_that_leave_share_a_stub_by_target),
	KUNIT_CASE(what_moves_along_is_left_alone),
	KUNIT_CASE(a_computed_address_becomes_the_home_address),
	KUNIT_CASE(every_other_way_out_means_home),
	KUNIT_CASE(code_at_home_is_left_unchanged),
	KUNIT_CASE(every_load_of_the_stack_pointer_is_a_leap),
	{}
};

static struct kunit_suite suite = {
	.name		= "adelie_sweep",
	.init		= set_up,
	.test_cases	= cases,
};
kunit_test_suite(suite);
