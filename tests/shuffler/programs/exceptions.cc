// SPDX-License-Identifier: GPL-2.0-only
// Threads that throw, rethrow and clean up through many frames
#include <atomic>
#include <iostream>
#include <stdexcept>
#include <thread>
#include <vector>

static std::atomic<long> cleaned, caught;

struct Guard {
	~Guard() { cleaned++; }
};

// Its caller gets a copy of the way that returns, and the throw is reached from that copy.
[[gnu::noipa]] static long checked(long index)
{
	return index > 0 ? index : std::vector<long>().at(1);
}

[[gnu::noinline]] static long descend(long depth)
{
	Guard guard;

	depth = checked(depth);
	if (depth % 5)
		return descend(depth - 1) + 1;
	try {
		return descend(depth - 1);
	} catch (const std::out_of_range &) {
		throw std::runtime_error(std::to_string(depth));
	} catch (...) {
		throw;
	}
}

int main()
{
	std::vector<std::thread> threads;

	for (int i = 0; i < 3; i++) {
		threads.emplace_back([] {
			for (long round = 0; round < 3000; round++) {
				try {
					descend(round % 17);
				} catch (const std::exception &error) {
					caught += error.what()[0];
				}
			}
		});
	}
	for (auto &thread : threads)
		thread.join();
	std::cout << cleaned << ' ' << caught << std::endl;
}
