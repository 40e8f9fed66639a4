// The local rows on HPX, at its best: on an HPX thread, with one worker, with continuations that
// run at once, and with stacks so deep that a chain never has to move to a new thread.
//
// usage: hpx [TEXT], on one rank
#include "peer.h"

#include <hpx/async_combinators/when_all.hpp>
#include <hpx/execution/detail/future_exec.hpp>
#include <hpx/futures/future.hpp>
#include <hpx/futures/promise.hpp>
#include <hpx/init_runtime_local/init_runtime_local.hpp>
#include <hpx/version.hpp>
#include <optional>
#include <vector>

static void promises(int items)
{
    for (long i = 0; i < items; i++) {
        hpx::promise<long> promise;
        hpx::future<long> future = promise.get_future();
        promise.set_value(i);
        if (future.get() != i)
            wrong_answer();
    }
}

static void chain(int links)
{
    hpx::promise<long> head;
    hpx::future<long> tail = head.get_future();
    for (int i = 0; i < links; i++)
        tail = tail.then(hpx::launch::sync, [](hpx::future<long> f) { return f.get() + 1; });
    head.set_value(0);
    if (tail.get() != links)
        wrong_answer();
}

static void collection(int inputs)
{
    std::vector<hpx::promise<long>> promises(inputs);
    std::vector<hpx::future<long>> futures;
    futures.reserve(inputs);
    for (auto &promise : promises)
        futures.push_back(promise.get_future());
    auto all = hpx::when_all(std::move(futures));
    for (long i = 0; i < inputs; i++)
        promises[i].set_value(i);
    if (all.get().back().get() != inputs - 1)
        wrong_answer();
}

static double bytes_per_promise(int count)
{
    std::vector<std::optional<hpx::promise<long>>> handles(count);
    double before = resident_bytes();
    for (auto &handle : handles)
        handle.emplace();
    return (resident_bytes() - before) / count;
}

int main(int argc, char **argv)
{
    const std::string version = hpx::full_version_as_string();
    const peer hpx_peer = {"HPX", version.c_str(), promises, chain, collection, bytes_per_promise};

    // The launcher has bound the process already. With one worker, MPI sees only one thread.
    hpx::local::init_params parameters;
    parameters.cfg = {"hpx.os_threads=1", "hpx.bind!=none", "hpx.stacks.small_size=0x800000",
                      "hpx.stacks.large_size=0x800000"};
    std::function<int(int, char **)> on_hpx_thread = [&](int, char **) {
        compare_futures(&hpx_peer, argc > 1 ? argv[1] : "");
        return hpx::local::finalize();
    };
    return hpx::local::init(on_hpx_thread, 1, argv, parameters);
}
