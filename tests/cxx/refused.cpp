// Must not compile. A line that ends in "refused: TEXT" gives an error with that text. Each has a
// type of its own, since a compiler reports a template only once for each.
#include <mfut.hpp>

#include <list>
#include <set>

void misuse(mfut::rpc &rpc, const mfut::future<int> &f, MPI_Comm comm)
{
    rpc.define("a", [](const std::string &) {});          // refused: trivially copyable
    rpc.define("b", [] { return std::vector<int>(); });   // refused: trivially copyable
    rpc.open_mailbox("c", [](const std::list<int> &) {}); // refused: trivially copyable
    rpc.declare<void(const char *)>("d");                 // refused: a pointer means nothing
    rpc.open_mailbox("e", [](int) { return 1; });         // refused: returns nothing
    mfut::recv_future<std::set<int>>(0, 0, comm);         // refused: trivially copyable
    mfut::recv_future<MPI_Status>(0, 0, comm);            // refused: stays on its rank
    f.then([](const std::string &) {});                   // refused: takes a T
    f.recover([](mfut::error &) { return 0; });           // refused: a const reference
    std::vector<double> data;
    f.keep_alive(data);          // refused: would copy this container
    f.keep_alive(data.data());   // refused: would hold a copy
    f.keep_alive(std::string()); // refused: would hold a copy
}
