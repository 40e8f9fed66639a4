// Remote calls and posts, which need the library mfut-rpc. Include <mfut.hpp>.
#ifndef MFUT_CXX_RPC_HPP
#define MFUT_CXX_RPC_HPP

#include <mfut/cxx/rpc_state.hpp>
#include <mfut/cxx/wire.hpp>
#include <mfut/cxx/work.hpp>

#include <array>

namespace mfut
{

// A handler may take this as its first parameter. It is no argument of the call.
struct caller {
    int rank;
};

template <class Signature> class procedure;

// A function that can be called on any rank that has defined it. Its arguments travel as their
// bytes, one after the other.
template <class R, class... Args> class procedure<R(Args...)>
{
    static_assert(detail::require_sendable_value<R>() && (detail::require_sendable<Args>() && ...));

  public:
    procedure() = default;

    // An exception of the handler arrives as an mfut::error with its text.
    future<R> operator()(int rank, const Args &...args) const
    {
        if (!state_)
            throw error(MFUT_ERR_ARG, "mfut::procedure: it is empty; get one from mfut::rpc");
        std::array<unsigned char, (sizeof(Args) + ... + 0)> bytes;
        [[maybe_unused]] unsigned char *next = bytes.data();
        ((std::memcpy(next, std::addressof(args), sizeof(Args)), next += sizeof(Args)), ...);
        const mfut_rpc_message arguments{bytes.data(), bytes.size(), nullptr, 0};
        mfut_rpc_call_options options{};
        options.struct_size = sizeof options;
        options.timeout = timeout_;
        return detail::make<R>(mfut_rpc_async, state_->handle("mfut::procedure"), rank,
                               name_.c_str(), &arguments, &options);
    }

    // The same procedure, with another timeout than the rpc's.
    procedure with_timeout(duration limit) const
    {
        procedure limited = *this;
        limited.timeout_ = limit.seconds;
        return limited;
    }

  private:
    friend class rpc;
    procedure(std::shared_ptr<detail::rpc_state> state, std::string name)
        : state_(std::move(state)), name_(std::move(name))
    {
    }

    std::shared_ptr<detail::rpc_state> state_;
    std::string name_;
    double timeout_ = 0;
};

// Where items of one type are posted.
template <class T> class mailbox
{
    static_assert(detail::require_sendable<T>());

  public:
    mailbox() = default;

    void post(int rank, const T &item) const
    {
        if (!state_)
            throw error(MFUT_ERR_ARG, "mfut::mailbox: it is empty; get one from mfut::rpc");
        state_->handle("mfut::mailbox::post");
        detail::check(mfut_rpc_post(handle_, rank, std::addressof(item), sizeof(T)));
    }

    mfut_rpc_mailbox *handle() const noexcept { return handle_; }

  private:
    friend class rpc;
    std::shared_ptr<detail::rpc_state> state_;
    mfut_rpc_mailbox *handle_ = nullptr;
};

namespace detail
{

inline void check_size(const char *what, size_t size, size_t expected)
{
    if (size != expected)
        throw_last_error(
            mfut_fail(MFUT_ERR_TYPE,
                      "%s came with %zu bytes, but its function takes %zu; give all ranks the "
                      "same types",
                      what, size, expected));
}

template <class T> T unpack_next(const unsigned char *&next) noexcept
{
    return from_bytes<T>(std::exchange(next, next + sizeof(T)));
}

template <class F, bool takes_caller, class R, class... Args> struct call_handler {
    using value_type = unwrapped_t<R>;
    using remote = value_type(Args...);

    F fn;
    rpc_state *state;

    static int run(const mfut_rpc_call *call, mfut_future *result, void *arg) noexcept
    {
        auto *self = static_cast<call_handler *>(arg);
        return guarded(result, [&] {
            self->state->handle("a remote call");
            check_size("a call", call->args->size, (sizeof(Args) + ... + 0));
            [[maybe_unused]] auto *next = static_cast<const unsigned char *>(call->args->data);
            std::tuple<Args...> args{unpack_next<Args>(next)...}; // braces keep the order
            const auto invoke = [&](Args &...values) { return self->invoke(call, values...); };
            deliver<value_type>(result, [&] { return std::apply(invoke, args); });
            return 0;
        });
    }

    auto invoke([[maybe_unused]] const mfut_rpc_call *call, Args &...values)
    {
        auto returned = [&] {
            if constexpr (takes_caller)
                return fn(caller{call->source}, std::move(values)...);
            else
                return fn(std::move(values)...);
        };
        // A future<void> may have been converted from one with a value, which is not to travel.
        if constexpr (std::is_same_v<R, future<void>>)
            return returned().then([] {});
        else
            return returned();
    }
};

template <class F, class Signature> struct handler_for {
    static_assert(!std::is_void_v<Signature>,
                  "a handler's parameters must have plain types, not auto");
};
template <class F, class R, class... Args> struct handler_for<F, R(Args...)> {
    using type = call_handler<F, false, std::decay_t<R>, std::decay_t<Args>...>;
};
template <class F, class R, class... Args> struct handler_for<F, R(caller, Args...)> {
    using type = call_handler<F, true, std::decay_t<R>, std::decay_t<Args>...>;
};
template <class F, class R, class... Args>
struct handler_for<F, R(const caller &, Args...)> : handler_for<F, R(caller, Args...)> {
};

template <class T, class F> struct item_handler {
    F fn;
    rpc_state *state;

    static int run(const void *data, size_t size, int source, void *arg) noexcept
    {
        auto *self = static_cast<item_handler *>(arg);
        try {
            self->state->handle("a post");
            check_size("a post", size, sizeof(T));
            const T &item = *static_cast<const T *>(data);
            if constexpr (std::is_invocable_v<F &, const T &, int>)
                call_for_effect(self->fn, item, source);
            else
                call_for_effect(self->fn, item);
            return MFUT_SUCCESS;
        } catch (...) {
            return self->state->note_exception(std::current_exception());
        }
    }
};

} // namespace detail

// One rank's end of a group that can call each other. Making, starting and shutting down are
// collective.
class rpc
{
  public:
    // The options' struct_size need not be set.
    explicit rpc(MPI_Comm comm, mfut_rpc_options options = {})
    {
        options.struct_size = sizeof options;
        state_->open(comm, options);
    }

    rpc(const rpc &) = delete;
    rpc &operator=(const rpc &) = delete;

    // Shuts down, unless an exception is passing: the other ranks may never join in then. The rpc
    // refuses calls and posts instead, until finalizing closes it.
    ~rpc()
    {
        if (!state_->is_open())
            return;
        if (detail::mpi_is_finalized()) {
            state_->close();
        } else if (std::uncaught_exceptions() > exceptions_before_) {
            detail::rpc_state::abandon(state_);
        } else {
            const int code = mfut_rpc_shutdown(handle());
            detail::report_in_destructor("rpc", code);
            let_go(code);
        }
    }

    // Serves calls of a name with fn, as a callback or on a pool, and gives the procedure that
    // calls it. fn may return a future.
    template <class F> auto define(const std::string &name, F fn, pool *threads = nullptr)
    {
        using handler = typename detail::handler_for<F, detail::signature_t<F>>::type;
        auto defined = declare<typename handler::remote>(name);
        detail::check(mfut_rpc_register(handle(), name.c_str(), handler::run,
                                        state_->keep(handler{std::move(fn), state_.get()}),
                                        threads ? threads->handle() : nullptr));
        return defined;
    }

    // The procedure for a name that only other ranks define.
    template <class Signature> procedure<Signature> declare(const std::string &name) const
    {
        return {state_, name};
    }

    // fn(item) or fn(item, source) runs for each post. Every rank opens the same mailboxes.
    template <class F> auto open_mailbox(const std::string &name, F fn)
    {
        using T = std::decay_t<detail::first_parameter_t<F>>;
        static_assert(!std::is_void_v<T>,
                      "a mailbox's function takes an item of a plain type, not auto");
        using handler = detail::item_handler<T, F>;
        mailbox<T> opened;
        opened.state_ = state_;
        detail::check(mfut_rpc_open_mailbox(handle(), name.c_str(), handler::run,
                                            state_->keep(handler{std::move(fn), state_.get()}),
                                            &opened.handle_));
        return opened;
    }

    void start() { detail::check(mfut_rpc_start(handle())); }
    void resume() { detail::check(mfut_rpc_resume(handle())); }

    // A mailbox's exception fails the fence with its own type on its own rank, and as an
    // mfut::error on the others.
    future<void> fence()
    {
        return detail::make<void>(mfut_rpc_fence, handle())
            .always([state = state_](const future<void> &ended) {
                if (const int code = ended.code())
                    std::rethrow_exception(state->take_exception(code));
            });
    }

    void shutdown()
    {
        const int code = mfut_rpc_shutdown(handle());
        const std::exception_ptr thrown = code ? state_->take_exception(code) : nullptr;
        let_go(code);
        if (thrown)
            std::rethrow_exception(thrown);
    }

    int rank_of(const std::string &worker) const
    {
        int rank;
        detail::check(mfut_rpc_rank_of(handle(), worker.c_str(), &rank));
        return rank;
    }

    std::string name_of(int rank) const
    {
        const char *worker;
        detail::check(mfut_rpc_name_of(handle(), rank, &worker));
        return worker;
    }

    mfut_rpc_stats stats() const
    {
        mfut_rpc_stats counters{};
        counters.struct_size = sizeof counters;
        detail::check(mfut_rpc_get_stats(handle(), &counters));
        return counters;
    }

    mfut_rpc *handle() const { return state_->handle("mfut::rpc"); }

  private:
    // After a shutdown. With these two codes it may have been refused, and have closed nothing.
    void let_go(int code) noexcept
    {
        if (code == MFUT_ERR_STATE || code == MFUT_ERR_THREAD)
            detail::rpc_state::abandon(state_);
        else
            state_->close();
    }

    std::shared_ptr<detail::rpc_state> state_ = std::make_shared<detail::rpc_state>();
    int exceptions_before_ = std::uncaught_exceptions();
};

} // namespace mfut

#endif
