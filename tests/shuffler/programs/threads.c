// SPDX-License-Identifier: GPL-2.0-only
/* Threads that start, compute through pointers, wait for each other and end, all the time */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define THREADS	6
#define ROUNDS	120
#define NUMBERS	3000

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t barrier;
static unsigned long total;

static int compare(const void *a, const void *b)
{
	return *(const int *)a - *(const int *)b;
}

static void *work(void *argument)
{
	unsigned int seed = (long)argument;
	int numbers[NUMBERS];
	char text[64];

	for (int i = 0; i < NUMBERS; i++)
		numbers[i] = rand_r(&seed) % 100000;
	qsort(numbers, NUMBERS, sizeof(*numbers), compare);
	pthread_barrier_wait(&barrier);
	memmove(numbers + 1, numbers, sizeof(numbers) - sizeof(*numbers));
	snprintf(text, sizeof(text), "%-9d%#x%.3f", numbers[NUMBERS / 2], seed, seed / 7.0);

	pthread_mutex_lock(&lock);
	total += atoi(text) + strlen(text);
	pthread_mutex_unlock(&lock);
	return argument;
}

int main(void)
{
	pthread_t threads[THREADS];

	pthread_barrier_init(&barrier, NULL, THREADS);
	for (long round = 0; round < ROUNDS; round++) {
		for (long i = 0; i < THREADS; i++)
			pthread_create(&threads[i], NULL, work, (void *)(round * THREADS + i));
		for (int i = 0; i < THREADS; i++)
			pthread_join(threads[i], NULL);
	}
	printf("%lu\n", total);
	return 0;
}
