// SPDX-License-Identifier: GPL-2.0-only
/* Print the hypervisor's signature, or nothing if there is none. lscpu does not know QEMU's. */
#include <cpuid.h>
#include <stdio.h>

#define HYPERVISOR_PRESENT	(1u << 31)
#define HYPERVISOR_LEAF		0x40000000

int main(void)
{
	unsigned int eax, ebx, ecx, edx, signature[3];

	__cpuid(1, eax, ebx, ecx, edx);
	if (ecx & HYPERVISOR_PRESENT) {
		__cpuid(HYPERVISOR_LEAF, eax, signature[0], signature[1], signature[2]);
		printf("signature %.12s\n", (char *)signature);
	}
	return 0;
}
