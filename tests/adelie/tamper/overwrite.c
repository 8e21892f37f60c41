// SPDX-License-Identifier: GPL-2.0-only
/*
 * Damage to Adelie's own memory, with values that would send a call to the marker:
 *
 *	heap		read: the address and size of each block that the target's state is in
 *	overwrite	write "ADDRESS WORDS KIND MOVES": fills them with that kind of value,
 *			calls the target in each way, and puts them back. With MOVES it also
 *			moves the target, lets it become dormant, and calls after each.
 *	search		write "ADDRESS WORDS": fails with EEXIST if one of them has an address
 *			in the target's alias or on its stack, its delta, or one of its PTEs
 *
 * An address below the kernel's is one of this CPU's variables.
 */
#include <linux/adelie.h>
#include <linux/mm.h>
#include <linux/module.h>
#include <linux/seq_file.h>
#include <linux/slab.h>
#include <linux/vmalloc.h>

#include "tamper.h"

enum kind { ADDRESS, DELTA, POINTER_TO_ADDRESSES, POINTER_TO_DELTAS, POINTER_TO_POINTERS, INDEX };

static unsigned long home;
module_param(home, ulong, 0400);
MODULE_PARM_DESC(home, "The address that kallsyms gives for target_where()");

static unsigned long target;
module_param(target, ulong, 0400);
MODULE_PARM_DESC(target, "The address of the target's struct module");

static unsigned long forged[3][256];

static unsigned long value_of(enum kind kind)
{
	const unsigned long values[] = {
		[ADDRESS]		= (unsigned long)tamper_marker,
		[DELTA]			= (unsigned long)tamper_marker - home,
		[POINTER_TO_ADDRESSES]	= (unsigned long)&forged[0][128],
		[POINTER_TO_DELTAS]	= (unsigned long)&forged[1][128],
		[POINTER_TO_POINTERS]	= (unsigned long)&forged[2][128],
		[INDEX]			= 0x0000000200000002,
	};

	for (int i = 0; i < ARRAY_SIZE(forged[0]); i++) {
		forged[0][i] = values[ADDRESS];
		forged[1][i] = values[DELTA];
		forged[2][i] = values[i % 2 ? DELTA : POINTER_TO_DELTAS];
	}
	return values[kind % ARRAY_SIZE(values)];
}

static unsigned long *locate(unsigned long address)
{
	return (void *)(address < PAGE_OFFSET ? address + per_cpu_offset(0) : address);
}

static long call_again(void)
{
	return target_where();
}

static void call_in_each_way(void)
{
	target_where();
	target_sum(1, 2, 3, 4, 5, 6, 7);
	target_variadic(1, 2L);
	target_nest(call_again);
}

static ssize_t overwrite_write(struct file *file, const char __user *text, size_t size, loff_t *at)
{
	unsigned long address, words, value, *place, *saved;
	unsigned int kind, moves;

	if (tamper_scan(text, size, "%lx %lu %u %u", &address, &words, &kind, &moves) != 4)
		return -EINVAL;
	place = locate(address);
	saved = vmalloc_array(words, sizeof(*saved));
	if (!saved)
		return -ENOMEM;

	value = value_of(kind);
	memcpy(saved, place, words * sizeof(*saved));
	memset64((u64 *)place, value, words);

	call_in_each_way();
	for (int rounds = 1; moves && rounds <= 2; rounds++) {
		for (int i = 0; i < rounds; i++)
			adelie_move(ktime_get(), NSEC_PER_MSEC);
		call_in_each_way();
	}

	for (unsigned long i = 0; i < words; i++) {
		if (place[i] == value)
			place[i] = saved[i];
	}
	vfree(saved);
	return size;
}
TAMPER_FILE(overwrite);

static ssize_t search_write(struct file *file, const char __user *text, size_t size, loff_t *at)
{
	const unsigned long where = target_where(), stack = target_stack();
	const phys_addr_t page = slow_virt_to_phys((void *)where) & PAGE_MASK;
	unsigned long address, words;

	if (tamper_scan(text, size, "%lx %lu", &address, &words) != 2)
		return -EINVAL;

	for (const unsigned long *word = locate(address); words--; word++) {
		if (abs_diff(*word, where) < SZ_1M || abs_diff(*word + home, where) < PAGE_SIZE ||
		    abs_diff(*word, stack) < THREAD_SIZE ||
		    (*word & _PAGE_PRESENT && (*word & PTE_PFN_MASK) == page))
			return -EEXIST;
	}
	return size;
}
TAMPER_FILE(search);

/* The block of kmalloc() that @word points into, or NULL */
static void *heap_block(unsigned long word)
{
	void *within = (void *)word, *slab;

	if (!virt_addr_valid(within) || !folio_test_slab(virt_to_folio(within)))
		return NULL;
	slab = folio_address(virt_to_folio(within));
	return slab + rounddown(within - slab, ksize(slab));
}

/* Its record, and the blocks that this points to */
static int heap_show(struct seq_file *m, void *unused)
{
	const unsigned long *state = (void *)((struct module *)target)->arch.adelie;

	seq_printf(m, "%#lx %zu\n", (unsigned long)state, ksize(state));
	for (size_t i = 0; i < ksize(state) / sizeof(*state); i++) {
		const void *block = heap_block(state[i]);

		if (block && (size_t)(block - (void *)state) >= ksize(state))
			seq_printf(m, "%#lx %zu\n", (unsigned long)block, ksize(block));
	}
	return 0;
}
DEFINE_SHOW_ATTRIBUTE(heap);

void tamper_add_overwrite_files(struct dentry *dir)
{
	debugfs_create_file("heap", 0400, dir, NULL, &heap_fops);
	debugfs_create_file_unsafe("overwrite", 0200, dir, NULL, &overwrite_fops);
	debugfs_create_file_unsafe("search", 0200, dir, NULL, &search_fops);
}
