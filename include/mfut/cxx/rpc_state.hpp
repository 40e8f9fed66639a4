// What an rpc shares with its procedures, mailboxes and handlers. Include <mfut.hpp>.
#ifndef MFUT_CXX_RPC_STATE_HPP
#define MFUT_CXX_RPC_STATE_HPP

#include <mfut/cxx/future.hpp>
#include <mfut/rpc.h>

#include <mutex>
#include <vector>

namespace mfut::detail
{

class rpc_state
{
  public:
    void open(MPI_Comm comm, const mfut_rpc_options &options)
    {
        mfut_rpc *made;
        check(mfut_rpc_create(comm, &options, &made));
        handle_ = made;
    }

    bool is_open() const noexcept { return handle_ != nullptr; }

    mfut_rpc *handle(const char *call) const
    {
        mfut_rpc *open = handle_;
        if (!open)
            throw_last_error(
                mfut_fail(MFUT_ERR_STATE, "%s: the rpc has been shut down or destroyed", call));
        return open;
    }

    // Keeps a handler for as long as the library may call it.
    template <class Handler> Handler *keep(Handler handler)
    {
        auto kept = std::make_shared<Handler>(std::move(handler));
        const std::lock_guard<std::mutex> lock(mutex_);
        handlers_.push_back(kept);
        return kept.get();
    }

    // For an rpc that the library has closed. Handlers may hold this state, so they go now.
    void close() noexcept
    {
        handle_ = nullptr;
        handlers_.clear();
    }

    // For an rpc that is left for mfut_finalize to close. The library may still call the handlers,
    // which then refuse, so they stay for the life of the process.
    static void abandon(const std::shared_ptr<rpc_state> &state) noexcept
    {
        static std::atomic<rpc_state *> latest{nullptr};
        state->handle_ = nullptr;
        state->self_ = state;
        state->abandoned_before_ = latest.exchange(state.get());
    }

    // Keeps the first exception of this rank's mailboxes, and gives the code for one to return.
    int note_exception(const std::exception_ptr &thrown) noexcept
    {
        const std::lock_guard<std::mutex> lock(mutex_);
        if (!thrown_)
            thrown_ = thrown;
        return describe(
            thrown, [](int code, const char *message) { return mfut_fail(code, "%s", message); });
    }

    // For the failure that a fence or a shutdown has just given: the exception that was kept, if
    // that is what the failure tells of, and otherwise an mfut::error.
    std::exception_ptr take_exception(int code)
    {
        const std::string message = mfut_last_error();
        std::unique_lock<std::mutex> lock(mutex_);
        std::exception_ptr thrown = std::exchange(thrown_, nullptr);
        lock.unlock();
        const auto is_told = [&](int own_code, const char *own_message) {
            return own_code == code && message.find(own_message) != std::string::npos;
        };
        return thrown && describe(thrown, is_told) ? thrown
                                                   : std::make_exception_ptr(error(code, message));
    }

  private:
    std::atomic<mfut_rpc *> handle_{nullptr};
    std::mutex mutex_; // guards the next two
    std::vector<std::shared_ptr<void>> handlers_;
    std::exception_ptr thrown_;
    std::shared_ptr<rpc_state> self_; // these two keep an abandoned state, and keep it reachable
    rpc_state *abandoned_before_ = nullptr;
};

} // namespace mfut::detail

#endif
