// SPDX-License-Identifier: GPL-2.0-only
// Virtual calls, thunks, destructors and exceptions. It uses few headers, to compile quickly.
#include <cstdio>
#include <exception>
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include "library.h"

struct Noisy {
	long id;
	~Noisy() { std::printf("closed %ld\n", nap(id)); }
};

struct Shape {
	virtual ~Shape() = default;
	virtual long area(long scale) const = 0;
};

struct Named {
	virtual ~Named() = default;
	virtual long name() const { return 0; }
};

struct Square : Named, virtual Shape {
	long area(long scale) const override { return scale * scale; }
	long name() const override { return library_count(4); }
};

struct Broken : virtual Shape, std::exception {
	long area(long) const override { throw *this; }
	const char *what() const noexcept override { return "broken"; }
};

static Noisy global{ nap(100) };
static thread_local Noisy local{ nap(200) };

APART static Shape *make(long which)
{
	return which % 1000 ? static_cast<Shape *>(new Square) : new Broken;
}

APART static long descend(long depth)
{
	Noisy noisy{ depth };

	if (!depth)
		return library_apply([](long n) -> long { throw n; }, nap(6));
	try {
		return descend(depth - 1);
	} catch (long n) {
		if (depth % 2)
			throw;
		throw nap(n) + depth;
	}
}

APART static void promise(long n) noexcept
{
	descend(n);
}

int main()
{
	long (Shape::*volatile method)(long) const = &Shape::area;
	long total = 0;
	pthread_t thread;
	int status;

	for (long n = 0; n < 20000; n++) {
		Shape *shape = make(n);

		try {
			total += (shape->*method)(n);
			total += dynamic_cast<Named &>(*shape).name();
		} catch (const std::exception &error) {
			total += *error.what();
		}
		delete shape;
	}
	try {
		descend(3);
	} catch (long n) {
		std::printf("%ld, caught %ld\n", total, n);
	}
	pthread_create(&thread, nullptr, [](void *) -> void * { return (void *)local.id; }, nullptr);
	pthread_join(thread, nullptr);

	std::fflush(stdout);
	if (!fork()) {
		std::set_terminate([] { _exit(7); });
		promise(0);
	}
	wait(&status);
	std::printf("terminated %d\n", WEXITSTATUS(status));
}
