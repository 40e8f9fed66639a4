// The chain of local.c, made with mfut.hpp.
#include "cxx_chain.h"

#include <mfut.hpp>

template <class Link> static long chain(int links, const Link &link)
{
    mfut::promise<long> head;
    mfut::future<long> tail = head.get_future();
    for (int i = 0; i < links; i++)
        tail = tail.then(link);
    head.set_value(0);
    return tail.get();
}

long cxx_chain_with_a_word(int links, long step)
{
    return chain(links, [step](long sum) { return sum + step; });
}

long cxx_chain_with_a_cell(int links, long step)
{
    return chain(links, [a = step, b = step, c = -step](long sum) { return sum + a + b + c; });
}
