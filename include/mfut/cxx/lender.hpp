// Keeping a callback's captures for the operations that it starts. Include <mfut.hpp>.
#ifndef MFUT_CXX_LENDER_HPP
#define MFUT_CXX_LENDER_HPP

#include <mfut/cxx/closure.hpp>
#include <mfut/cxx/traits.hpp>

#include <atomic>
#include <vector>

namespace mfut::detail
{

// Lives while a callback that returns a future runs. MPI operations and coroutines that start
// meanwhile may borrow its captures, or the value that it was lent, so those are kept until the
// borrowers have ended. Keeping them until the returned future has would keep every round of a
// loop.
class lender
{
  public:
    // destroy(callable) runs exactly once. parent may be null.
    lender(mfut_future *parent, mfut_destroy_fn *destroy, void *callable) noexcept
        : parent_(parent), destroy_(destroy), callable_(callable),
          outer_(std::exchange(innermost, this))
    {
    }

    lender(const lender &) = delete;
    lender &operator=(const lender &) = delete;

    ~lender()
    {
        innermost = outer_;
        if (!loan_) {
            destroy_(callable_);
            return;
        }
        while (!loan_->borrowers.empty())
            watch_latest(loan_);
        let_go(loan_);
    }

    // Lends to f, which has just started, whatever the running callback has.
    static void lend_to(mfut_future *f)
    {
        if (lender *self = innermost) {
            if (!self->loan_) {
                self->loan_ = new loan{{}, self->parent_, self->destroy_, self->callable_};
                mfut_retain(self->parent_);
            }
            std::vector<mfut_future *> &borrowers = self->loan_->borrowers;
            while (!borrowers.empty() &&
                   mfut_done(borrowers.back())) // or a long loop would fill it
                watch_latest(self->loan_);
            borrowers.push_back(f);
            mfut_retain(f);
        }
    }

    // Runs code that borrows nothing from the callback whose stack it happens to be on.
    template <class Body> static void run_apart(Body body) noexcept
    {
        lender *const hidden = std::exchange(innermost, nullptr);
        body();
        innermost = hidden;
    }

  private:
    struct loan {
        std::vector<mfut_future *> borrowers; // these and the parent are references
        mfut_future *parent;
        mfut_destroy_fn *destroy;
        void *callable;
        std::atomic<size_t> holders{1}; // the lender, and each borrower that is watched
    };

    // This is put off, so that it comes after the callbacks that the borrower is given, which may
    // borrow too. With no memory to watch a borrower, the loan never ends.
    static void watch_latest(loan *open) noexcept
    {
        mfut_future *const borrower = open->borrowers.back();
        open->borrowers.pop_back();
        open->holders++;
        mfut_defer(borrower, let_go, open);
        mfut_release(borrower);
    }

    static void let_go(void *arg) noexcept
    {
        auto *open = static_cast<loan *>(arg);
        if (--open->holders > 0)
            return;
        open->destroy(open->callable);
        mfut_release(open->parent);
        delete open;
    }

    static inline thread_local lender *innermost = nullptr;

    mfut_future *parent_;
    mfut_destroy_fn *destroy_;
    void *callable_;
    lender *outer_;
    loan *loan_ = nullptr; // made for the first borrower
};

// Runs a body that calls fn, which returns a Returned, and then sees to it that fn is destroyed.
template <class Returned, class F, class Body>
int run_once(mfut_future *parent, mfut_future *result, void *fn, Body body) noexcept
{
    const auto run = [&] { return guarded(result, [&] { return body(*static_cast<F *>(fn)); }); };
    if constexpr (is_future<Returned>) {
        const lender lending(parent, destroy<F>, fn);
        return run();
    } else {
        const owned<F> kept(static_cast<F *>(fn));
        return run();
    }
}

} // namespace mfut::detail

#endif
