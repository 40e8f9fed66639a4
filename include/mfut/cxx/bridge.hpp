// MPI operations as futures: the C functions of the same names. Include <mfut.hpp>.
#ifndef MFUT_CXX_BRIDGE_HPP
#define MFUT_CXX_BRIDGE_HPP

#include <mfut/cxx/future.hpp>
#include <mfut/cxx/wire.hpp>

#include <vector>

namespace mfut
{

// A buffer must live until the future has ended, even if that is dropped: see future::keep_alive.

inline future<MPI_Status> isend(const void *buffer, int count, MPI_Datatype type, int dest, int tag,
                                MPI_Comm comm)
{
    return detail::make_borrower<MPI_Status>(mfut_isend, buffer, count, type, dest, tag, comm);
}

inline future<MPI_Status> issend(const void *buffer, int count, MPI_Datatype type, int dest,
                                 int tag, MPI_Comm comm)
{
    return detail::make_borrower<MPI_Status>(mfut_issend, buffer, count, type, dest, tag, comm);
}

inline future<MPI_Status> irecv(void *buffer, int count, MPI_Datatype type, int source, int tag,
                                MPI_Comm comm)
{
    return detail::make_borrower<MPI_Status>(mfut_irecv, buffer, count, type, source, tag, comm);
}

// Takes the request over, and leaves MPI_REQUEST_NULL in its place.
inline future<MPI_Status> from_request(MPI_Request *request, unsigned flags = 0)
{
    return detail::make_borrower<MPI_Status>(mfut_from_request, request, flags);
}

inline future<MPI_Status> from_request(MPI_Request &request, unsigned flags = 0)
{
    return from_request(&request, flags);
}

// One round of a persistent request, which stays the caller's.
inline future<MPI_Status> start(MPI_Request &request, unsigned flags = 0)
{
    return detail::make_borrower<MPI_Status>(mfut_start, &request, flags);
}

inline future<void> parrived(const future<MPI_Status> &round, int partition)
{
    return detail::make<void>(mfut_parrived, round.handle(), partition);
}

template <class T> struct message {
    std::vector<T> items;
    MPI_Status status;
};

// Receives a message of any number of items.
template <class T = std::byte> future<message<T>> probe_recv(int source, int tag, MPI_Comm comm)
{
    mfut_then_fn *unpack = [](mfut_future *parent, mfut_future *result, void *) {
        return detail::guarded(result, [&] {
            const void *data = nullptr;
            size_t size = 0;
            const int code = mfut_value(parent, &data, &size);
            if (code == MFUT_SUCCESS) {
                const view<T> items = detail::view_of<T>("mfut::probe_recv", data, size);
                message<T> received{std::vector<T>(items.begin(), items.end()), {}};
                detail::check(mfut_mpi_status(parent, &received.status));
                detail::set_value(result, std::move(received));
            }
            return code;
        });
    };
    const future<void> bytes = detail::make<void>(mfut_probe_recv, source, tag, comm);
    mfut_future *unpacked;
    detail::check_or_stop_work(bytes.handle(),
                               mfut_then(bytes.handle(), unpack, nullptr, &unpacked));
    return future<message<T>>::adopt(unpacked);
}

inline void drive_collectives(MPI_Comm comm)
{
    detail::check(mfut_drive_collectives(comm));
}

} // namespace mfut

#endif
