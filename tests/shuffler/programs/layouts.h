/* SPDX-License-Identifier: GPL-2.0-only */
/* For a program to wait for shuffles, however slow they are */
#include <unistd.h>

#define INLINE __attribute__((always_inline)) static inline

/* Natively this is 0. Shuffled, it changes with the thread's layout. */
INLINE unsigned long layout(void)
{
	unsigned long base;

	__asm__ volatile("rdgsbase %0" : "=r"(base));
	return base;
}

/* Natively it returns at once. The process ends if this thread's stack cannot be moved. */
INLINE void await_layouts(int count)
{
	while (count--) {
		unsigned long before = layout();

		for (int naps = 0; before && layout() == before; naps++) {
			if (naps == 20000)
				_exit(99);
			usleep(1000);
		}
	}
}
