// SPDX-License-Identifier: GPL-2.0-only
/*
 * transactions THREADS TRANSACTIONS ROUNDS: a stand-in for a database server.
 * Each thread has an SQLite database in memory. A round prints one checksum.
 */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "sqlite3.h"

#define MAX_THREADS	4096
#define ROWS		1000

static const char fill[] =
	"CREATE TABLE t (id INTEGER PRIMARY KEY, k INTEGER, c TEXT); CREATE INDEX k ON t (k);"
	"WITH n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i < 999)"
	"INSERT INTO t SELECT i, i * 7 % 100, hex(i * 7919) FROM n";

static const char *const steps[] = {
	"BEGIN",
	"SELECT length(c) FROM t WHERE id = ?1",
	"SELECT sum(k) FROM t WHERE id BETWEEN ?1 AND ?1 + 99",
	"SELECT DISTINCT k FROM t WHERE id BETWEEN ?1 AND ?1 + 19 ORDER BY c",
	"UPDATE t SET k = k + 1 WHERE id = ?1",
	"DELETE FROM t WHERE id = ?1",
	"INSERT INTO t VALUES (?1, ?1 % 100, hex(?1))",
	"COMMIT",
};

#define STEPS (sizeof(steps) / sizeof(*steps))

static long transactions;

static void check(sqlite3 *database, int failed)
{
	if (failed) {
		fprintf(stderr, "%s\n", sqlite3_errmsg(database));
		exit(1);
	}
}

static void *work(void *argument)
{
	unsigned int seed = (long)argument;
	sqlite3_stmt *statements[STEPS];
	sqlite3 *database;
	long sum = 0;

	sqlite3_open(":memory:", &database);
	check(database, sqlite3_exec(database, fill, NULL, NULL, NULL));
	for (size_t i = 0; i < STEPS; i++)
		check(database, sqlite3_prepare_v2(database, steps[i], -1, &statements[i], NULL));

	for (long done = 0; done < transactions; done++) {
		int row = rand_r(&seed) % ROWS;

		for (size_t i = 0; i < STEPS; i++) {
			if (sqlite3_bind_parameter_count(statements[i]))
				sqlite3_bind_int(statements[i], 1, row);
			while (sqlite3_step(statements[i]) == SQLITE_ROW)
				sum += sqlite3_column_int(statements[i], 0);
			check(database, sqlite3_reset(statements[i]));
		}
	}
	for (size_t i = 0; i < STEPS; i++)
		sqlite3_finalize(statements[i]);
	sqlite3_close(database);
	return (void *)sum;
}

int main(int argc, char **argv)
{
	static pthread_t threads[MAX_THREADS];
	long count = argc == 4 ? atol(argv[1]) : 0;

	if (count < 1 || count > MAX_THREADS)
		return 2;
	transactions = atol(argv[2]);
	sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0);	/* It takes one lock for all threads. */

	for (long rounds = atol(argv[3]); rounds > 0; rounds--) {
		long total = 0;
		void *sum;

		for (long i = 0; i < count; i++) {
			if (pthread_create(&threads[i], NULL, work, (void *)i))
				return 1;
		}
		for (long i = 0; i < count; i++) {
			pthread_join(threads[i], &sum);
			total += (long)sum;
		}
		printf("%ld\n", total);
	}
	return 0;
}
