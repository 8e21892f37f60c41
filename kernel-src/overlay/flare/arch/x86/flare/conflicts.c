// SPDX-License-Identifier: GPL-2.0-only
/*
 * Whatever maps or unmaps pages of the direct map after boot would write to the
 * shared tables, or leave holes that show its base. What a machine can do without
 * gives way to FLARE, and FLARE gives way to the rest.
 */
#define pr_fmt(fmt) "flare: " fmt

#include <linux/cc_platform.h>
#include <linux/memory.h>
#include <linux/mm.h>
#include <linux/pci.h>

#include <asm/gart.h>
#include <asm/numachip/numachip.h>
#include <asm/uv/uv.h>

#include "dummies.h"

static const char * __init obstacle(void)
{
	if (cpu_feature_enabled(X86_FEATURE_XENPV))
		return "in a Xen PV guest, whose hypervisor owns the page tables: use PVH or HVM";
	if (cc_platform_has(CC_ATTR_MEM_ENCRYPT))
		return "with encrypted memory: turn that off, or boot with flare=off";
	if (debug_pagealloc_enabled())
		return "with debug_pagealloc: boot with debug_pagealloc=off";
	if (gart_iommu_aperture)
		return "with the GART as an IOMMU: boot with iommu=soft";
	if (is_uv_system() || (IS_ENABLED(CONFIG_X86_NUMACHIP) && numachip_system))
		return "on a UV or NumaChip system: boot with flare=off";
	return NULL;
}

/**
 * flare_decide() - turn FLARE off if it cannot work on this machine
 *
 * Most obstacles are known before memory KASLR. The last two are not, so this is
 * called again before the first table depends on the answer.
 *
 * Return: whether it is still on.
 */
bool __init flare_decide(void)
{
	if (flare_enabled && obstacle()) {
		pr_crit("nothing is covered, since FLARE does not work %s\n", obstacle());
		flare_enabled = false;
	}
	return flare_enabled;
}

static int __init say_what_is_off(void)
{
	if (flare_enabled && (IS_ENABLED(CONFIG_MEMORY_HOTPLUG) || IS_ENABLED(CONFIG_HIBERNATION) ||
			      IS_ENABLED(CONFIG_KFENCE) || IS_ENABLED(CONFIG_SECRETMEM)))
		pr_notice("memory hotplug, hibernation, KFENCE and memfd_secret() are off\n");
	return 0;
}
core_initcall(say_what_is_off);

bool flare_refuses_hotplug(void)
{
	if (flare_enabled)
		pr_err_ratelimited("memory cannot be added or removed: boot with flare=off to use it\n");
	return flare_enabled;
}

#ifdef CONFIG_MEMORY_HOTREMOVE
/* Removal itself must not fail, but it takes only memory that is offline. */
static int keep_online(struct notifier_block *nb, unsigned long action, void *arg)
{
	return action == MEM_GOING_OFFLINE && flare_refuses_hotplug() ? NOTIFY_BAD : NOTIFY_OK;
}

static int __init watch_memory(void)
{
	return flare_enabled ? hotplug_memory_notifier(keep_online, INT_MAX) : 0;
}
core_initcall(watch_memory);
#endif
