// The local rows on libtorch's future, which is what torch.futures.Future and PyTorch's remote
// calls are built on. No Python is involved, and values are plain integers, not tensors.
//
// usage: torch [TEXT], on one rank
#include "peer.h"

#include <ATen/core/ivalue.h>
#include <ATen/core/jit_type.h>
#include <torch/version.h>
#include <vector>

using c10::ivalue::Future;
using Handle = c10::intrusive_ptr<Future>;

static Handle create()
{
    return c10::make_intrusive<Future>(c10::IntType::get());
}

static void promises(int items)
{
    for (int64_t i = 0; i < items; i++) {
        Handle future = create();
        future->markCompleted(i);
        if (future->constValue().toInt() != i)
            wrong_answer();
    }
}

static void chain(int links)
{
    Handle head = create(), tail = head;
    for (int i = 0; i < links; i++)
        tail = tail->then([](Future &f) { return c10::IValue(f.constValue().toInt() + 1); },
                          c10::IntType::get());
    head->markCompleted(int64_t{0});
    if (tail->constValue().toInt() != links)
        wrong_answer();
}

static void collection(int inputs)
{
    c10::List<Handle> futures(c10::FutureType::create(c10::IntType::get()));
    futures.reserve(inputs);
    for (int i = 0; i < inputs; i++)
        futures.push_back(create());
    Handle all = c10::collectAll(futures);
    for (int64_t i = 0; i < inputs; i++)
        futures.get(i)->markCompleted(i);
    if (!all->hasValue())
        wrong_answer();
}

static double bytes_per_promise(int count)
{
    std::vector<Handle> handles(count);
    double before = resident_bytes();
    for (Handle &handle : handles)
        handle = create();
    return (resident_bytes() - before) / count;
}

int main(int argc, char **argv)
{
    const peer torch = {"PyTorch", TORCH_VERSION, promises, chain, collection, bytes_per_promise};
    compare_futures(&torch, argc > 1 ? argv[1] : "");
}
