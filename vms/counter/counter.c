// SPDX-License-Identifier: GPL-2.0-only
/*
 * A QEMU plugin that counts what each CPU of a guest does, at no cost to the guest.
 *
 *	-plugin counter.so,counts=PATH,MARK=ADDRESS,...
 *
 * PATH holds a struct shared, and the marks are functions of the kernel. All CPUs must run on one
 * thread, as they do with -icount.
 */
#include <fcntl.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "qemu.h"
#include "x86.h"

#define CPUS		3
#define SERVING_CPU	0
#define HLT		0xf4
#define PAUSE		"\xf3\x90"
#define KERNEL_TEXT	0xffffffff80000000
#define MODULE_HOMES	0xffffffffa0000000

/* About what a busy core runs in a millisecond */
#define EPOCH		4000000
#define SLOTS		(1 << 18)

/* What a CPU's kernel instructions are charged to */
enum account { WORK, TICK, SHOOTDOWN, IDLE, ACCOUNTS };

/* Each is slower than the one before. These are Mode and Counts in adelie/testbed/counter.py. */
enum mode { OFF, COUNT, WATCH };

struct totals {
	u64 user, kernel[ACCOUNTS];
	u64 ticks, interrupts, wakings, flushes, barriers, rounds, wrapped, switches, stubs, clearings;
	u64 epochs, pages, blocks;
};

static struct shared {
	volatile u64 mode, server_is_idle;
	struct totals cpus[CPUS];
} *shared;

static struct cpu {
	void *in_qemu;
	struct totals *totals;
	enum account account, outside_interrupts;
	bool awaits_disk;
} cpus[CPUS];

static plugin_id self;
static enum mode mode;

static struct cpu *running(void)
{
	static struct cpu *last = cpus;

	for (int i = 0; last->in_qemu != current_cpu; i++) {
		if (i == CPUS)
			abort();
		last = &cpus[i];
		last->in_qemu = qemu_get_cpu(i);
		last->totals = &shared->cpus[i];
	}
	return last;
}

/* Accounts */

static void ran_user(unsigned int unused, void *instructions)
{
	running()->totals->user += (uintptr_t)instructions;
}

static void ran_kernel(unsigned int unused, void *instructions)
{
	struct cpu *cpu = running();

	cpu->totals->kernel[cpu->account] += (uintptr_t)instructions;
}

static void happened(unsigned int unused, void *offset)
{
	++*(u64 *)((char *)running()->totals + (uintptr_t)offset);
}

static void interrupt(unsigned int unused, void *account)
{
	running()->account = (uintptr_t)account;
}

static void interrupt_ends(unsigned int unused, void *nothing)
{
	running()->account = running()->outside_interrupts;
}

static void task_begins(unsigned int unused, void *account)
{
	running()->account = running()->outside_interrupts = (uintptr_t)account;
	shared->server_is_idle = cpus[SERVING_CPU].outside_interrupts == IDLE;
	running()->awaits_disk &= (uintptr_t)account == IDLE;
}

static void sleeps_on_disk(unsigned int unused, void *nothing)
{
	running()->awaits_disk = true;
}

/* vms/pace.c is all that runs during a read, and the host takes far longer for one than a disk. */
static void paused(unsigned int unused, void *nothing)
{
	if (shared->server_is_idle && cpus[SERVING_CPU].awaits_disk)
		usleep(50);
}

/*
 * The pages that an epoch shares with the one before are what a flush would make it walk. The
 * blocks of module code that it shares are what a move would make strange to the predictor.
 */

static struct slot {
	u64 key, epoch;
} slots[SLOTS];
static u64 epoch, epoch_end, epochs_to_skip, shared_pages, shared_blocks;

/* With five levels and no KASLR: the direct map, vmemmap and the kernel's image */
static bool is_in_large_page(u64 at)
{
	return (at >= 0xff11000000000000 && at < 0xff91000000000000) ||
	       (at >= 0xffd4000000000000 && at < 0xffd6000000000000) ||
	       (at >= KERNEL_TEXT && at < MODULE_HOMES);
}

/* Of code */
static bool is_in_alias(u64 at)
{
	return at >> 63 && at < KERNEL_TEXT;
}

static void next_epoch(struct totals *totals, u64 now)
{
	if (epochs_to_skip) {
		epochs_to_skip--;
	} else {
		totals->epochs++;
		totals->pages += shared_pages;
		totals->blocks += shared_blocks;
	}
	shared_pages = shared_blocks = 0;
	epoch++;
	epoch_end = now + EPOCH;
}

/* A collision forgets a key. With a few thousand of them, that loses one in a hundred. */
static bool was_in_last_epoch(u64 key)
{
	struct slot *slot = &slots[(key * 0x9e3779b97f4a7c15) >> (64 - __builtin_ctz(SLOTS))];
	bool was = slot->key == key && slot->epoch == epoch - 1;

	*slot = (struct slot){ key, epoch };
	return was;
}

static void accessed(unsigned int unused, uint32_t kind, u64 at, void *nothing)
{
	if (running() == &cpus[SERVING_CPU])
		shared_pages += was_in_last_epoch(at & -(is_in_large_page(at) ? 2UL << 20 : 4096));
}

static void fetched(unsigned int unused, void *block)
{
	struct totals *totals = running()->totals;
	u64 at = (uintptr_t)block, now = totals->user + totals->kernel[WORK];

	if (running() != &cpus[SERVING_CPU])
		return;
	if (now >= epoch_end)
		next_epoch(totals, now);
	accessed(0, 0, at, NULL);
	if (is_in_alias(at))
		shared_blocks += was_in_last_epoch(~at);
}

/* Translation */

static void start(plugin_id id);

/* The mode is compiled into the blocks, so a change starts the plugin afresh. */
static void halt(unsigned int unused, void *nothing)
{
	if (mode != shared->mode) {
		mode = shared->mode;
		epoch_end = 0;
		epochs_to_skip = 2;
		qemu_plugin_reset(self, start);
	}
}

#define COUNTS(name) .counts = offsetof(struct totals, name)

static struct mark {
	const char *name;
	callback *call;
	uintptr_t account;
	size_t counts;
	u64 address;
} marks[] = {
	{ "sysvec_apic_timer_interrupt", interrupt, TICK, COUNTS(ticks) },
	{ "sysvec_call_function", interrupt, SHOOTDOWN },
	{ "sysvec_call_function_single", interrupt, SHOOTDOWN },
	{ "common_interrupt", interrupt, WORK, COUNTS(interrupts) },
	{ "irqentry_exit", interrupt_ends },
	{ "tick_nohz_idle_enter", task_begins, IDLE },
	{ "schedule_idle", task_begins, WORK, COUNTS(wakings) },
	{ "io_schedule", sleeps_on_disk },
	{ "io_schedule_timeout", sleeps_on_disk },
	{ "adelie_flush", COUNTS(flushes) },
	{ "adelie_barrier", COUNTS(barriers) },
	{ "adelie_move", COUNTS(rounds) },
	{ "adelie_trampoline", COUNTS(wrapped) },
	{ "adelie_copying_trampoline", COUNTS(wrapped) },
	/* Into a module that cannot move, which costs what a stub does: one more indirect branch */
	{ "adelie_jump", COUNTS(stubs) },
	{ }
};
static u64 trampoline, trampoline_end;

/* The "movl $0, %eax; rep stosq" with which Split Kernel's hardening clears a large frame */
static bool clears_frame(const uint8_t *before, const uint8_t *code)
{
	return !memcmp(before, "\xb8\0\0\0\0", 5) && !memcmp(code, "\xf3\x48\xab", 3);
}

/* mov MEMORY, %rsp */
static bool switches_stack(const uint8_t *code, u64 at)
{
	return at >= trampoline && at < trampoline_end && (code[0] & ~1) == 0x48 &&
	       code[1] == 0x8b && (code[2] & 0x38) == 0x20 && code[2] < 0xc0;
}

/* The "movq $target, (%rsp); ret" of a retpoline or a "jmp *slot(%rip)" */
static bool is_stub(const uint8_t *code, u64 at, size_t insns)
{
	return is_in_alias(at) &&
	       ((insns == 2 && !memcmp(code, "\x48\xc7\x04\x24", 4) && at % 16 == 6) ||
		(insns == 1 && !memcmp(code, "\xff\x25", 2)));
}

static void count(struct insn *insn, size_t offset)
{
	qemu_plugin_register_vcpu_insn_exec_cb(insn, happened, NO_REGISTERS, (void *)offset);
}

static void instrument_kernel(struct insn *insn, const uint8_t *code, u64 at, size_t insns)
{
	for (struct mark *mark = marks; mark->name; mark++) {
		if (mark->address != at)
			continue;
		if (mark->counts)
			count(insn, mark->counts);
		if (mark->call)
			qemu_plugin_register_vcpu_insn_exec_cb(insn, mark->call, NO_REGISTERS,
							       (void *)mark->account);
	}
	if (switches_stack(code, at))
		count(insn, offsetof(struct totals, switches));
	if (is_stub(code, at, insns))
		count(insn, offsetof(struct totals, stubs));
}

static void translate(plugin_id id, struct block *block)
{
	size_t insns = qemu_plugin_tb_n_insns(block), counted = 0;
	u64 first = qemu_plugin_insn_vaddr(qemu_plugin_tb_get_insn(block, 0));
	bool in_kernel = first >> 63;
	uint8_t before[16] = {};

	for (size_t i = 0; i < insns; i++) {
		struct insn *insn = qemu_plugin_tb_get_insn(block, i);
		uint8_t code[16] = {};
		size_t size = qemu_plugin_insn_data(insn, code, sizeof(code));

		counted += !is_repeated(code, size);
		if (in_kernel && code[0] == HLT)
			qemu_plugin_register_vcpu_insn_exec_cb(insn, halt, NO_REGISTERS, NULL);
		if (!in_kernel && !memcmp(code, PAUSE, 2))
			qemu_plugin_register_vcpu_insn_exec_cb(insn, paused, NO_REGISTERS, NULL);
		if (in_kernel && mode != OFF)
			instrument_kernel(insn, code, qemu_plugin_insn_vaddr(insn), insns);
		if (in_kernel && mode != OFF && clears_frame(before, code))
			count(insn, offsetof(struct totals, clearings));
		if (mode == WATCH)
			qemu_plugin_register_vcpu_mem_cb(insn, accessed, NO_REGISTERS,
							 READS_AND_WRITES, NULL);
		memcpy(before, code, sizeof(code));
	}
	if (mode != OFF)
		qemu_plugin_register_vcpu_tb_exec_cb(block, in_kernel ? ran_kernel : ran_user,
						     NO_REGISTERS, (void *)counted);
	if (mode == WATCH)
		qemu_plugin_register_vcpu_tb_exec_cb(block, fetched, NO_REGISTERS, (void *)first);
}

static void start(plugin_id id)
{
	qemu_plugin_register_vcpu_tb_trans_cb(id, translate);
}

int qemu_plugin_version = INTERFACE_VERSION;

int qemu_plugin_install(plugin_id id, const void *info, int argc, char **argv)
{
	shared = MAP_FAILED;
	for (int i = 0; i < argc; i++) {
		char *value = argv[i], *name = strsep(&value, "=");
		u64 address = strtoull(value, NULL, 16);

		for (struct mark *mark = marks; mark->name; mark++) {
			if (!strcmp(name, mark->name))
				mark->address = address;
		}
		if (!strcmp(name, "adelie_trampoline"))
			trampoline = address;
		if (!strcmp(name, "adelie_chaining_trampoline"))
			trampoline_end = address;
		if (!strcmp(name, "counts"))
			shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE, MAP_SHARED,
				      open(value, O_RDWR | O_CLOEXEC), 0);
	}
	self = id;
	start(id);
	return shared == MAP_FAILED;
}
