// One of two ranks that sum vectors with Gloo's ring, and check every element.
// Then they time COUNT more all-reduces of 4 MiB.
#include <gloo/allreduce_ring_chunked.h>
#include <gloo/barrier_all_to_all.h>
#include <gloo/rendezvous/context.h>
#include <gloo/rendezvous/file_store.h>
#include <gloo/transport/ibverbs/device.h>
#include <gloo/transport/tcp/device.h>

#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <thread>
#include <vector>

namespace {

// Unsigned, because the timed sums overflow.
using Element = uint64_t;
using Context = std::shared_ptr<gloo::Context>;

constexpr int ranks = 2, most = 1 << 19;

std::shared_ptr<gloo::transport::Device> openDevice(const std::string &transport, const std::string &name)
{
	if (transport == "ibverbs") {
		const int port = 1, ipv4GID = 1;
		return gloo::transport::ibverbs::CreateDevice({name, port, ipv4GID});
	}
	gloo::transport::tcp::attr attr;
	attr.iface = name;
	attr.ai_family = AF_INET;
	return gloo::transport::tcp::CreateDevice(attr);
}

// A Sum owns a vector and the ring that has registered it.
struct Sum {
	std::vector<Element> vector;
	gloo::AllreduceRingChunked<Element> ring;

	Sum(const Context &context, int count) : vector(count), ring(context, {vector.data()}, count) {}

	void check(int rank)
	{
		const size_t count = vector.size();
		for (size_t i = 0; i < count; i++)
			vector[i] = (rank + 1) * (i + count);
		ring.run();
		for (size_t i = 0; i < count; i++) {
			if (vector[i] != ranks * (ranks + 1) / 2 * (i + count)) {
				fprintf(stderr, "rank %d: element %zu of %zu is wrong\n", rank, i, count);
				exit(1);
			}
		}
	}

	double seconds(int iterations)
	{
		const auto start = std::chrono::steady_clock::now();
		for (int i = 0; i < iterations; i++)
			ring.run();
		return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
	}
};

// Gloo's barrier does not wait for its sends, and its buffers abort if destroyed with one pending.
// Sends complete in order, so this also waits for those of the rings.
struct LastBarrier : gloo::BarrierAllToAll {
	using BarrierAllToAll::BarrierAllToAll;

	void run() override
	{
		BarrierAllToAll::run();
		for (auto &buffer : sendBuffers_)
			buffer->waitSend();
	}
};

} // namespace

int main(int argc, char **argv)
{
	if (argc != 6) {
		fprintf(stderr, "usage: gloo ibverbs|tcp DEVICE SHARED-FOLDER RANK COUNT\n");
		return 2;
	}
	const int rank = atoi(argv[4]), iterations = atoi(argv[5]);
	auto device = openDevice(argv[1], argv[2]);
	gloo::rendezvous::FileStore store(argv[3]);
	auto context = std::make_shared<gloo::rendezvous::Context>(rank, ranks);
	context->connectFullMesh(store, device);
	LastBarrier barrier(context);

	// A ring may return with a notification in flight, so all outlive the last barrier.
	std::vector<std::unique_ptr<Sum>> sums;
	for (int count = 2; count <= most; count *= 8) {
		sums.push_back(std::make_unique<Sum>(context, count));
		sums.back()->check(rank);
	}
	const double seconds = sums.back()->seconds(iterations);
	sums.back()->check(rank);
	barrier.run();
	// Gloo's destructors do not wait for its event thread, which may still be reposting a receive.
	std::this_thread::sleep_for(std::chrono::milliseconds(50));

	const size_t bytes = most * sizeof(Element);
	printf("rank %d of %d has the right sums of up to %zu bytes\n", rank, ranks, bytes);
	printf("%d all-reduces of %zu bytes in %.6f s\n", iterations, bytes, seconds);
}
