/* mfut: futures for MPI programs.
 *
 * Conventions that hold for every function:
 *
 * - A call that can fail returns int, 0 on success, and has its outputs last. On failure it has
 *   changed nothing, its output handles are NULL, none of its callbacks will run, and
 *   mfut_last_error() says what was wrong. A NULL where a value is needed, an unknown flag, and a
 *   NaN or negative time are MFUT_ERR_ARG. Whatever allocates can give MFUT_ERR_NOMEM.
 * - Arguments are borrowed. An output handle is one reference, which the caller releases. The
 *   future that an operation puts out may be declined with NULL; the operation still runs.
 * - Releasing a handle never cancels work and never frees what a running operation still uses.
 * - Before mfut_init, and once the last mfut_finalize has begun, creating anything is
 *   MFUT_ERR_STATE, except for the tasks and callbacks that finalizing lets run to their end.
 * - An options or statistics struct starts with struct_size, which the caller sets to its sizeof.
 *   Such structs only grow at their end. Zero in any other field, or NULL options, is the default.
 * - Every call is thread-safe. Below MPI_THREAD_MULTIPLE, the mfut calls of MPI's main thread count
 *   as MPI calls. Other threads may create, chain, submit, set, cancel, wait on and release
 *   futures, and never enter MPI by doing so; the main thread must keep driving progress for them.
 * - A callback, a then function or a destructor may always call MPI and mfut, and runs under no
 *   lock. It runs on the thread that ends the future (the attaching thread, if the future has
 *   ended) before that call returns, if that thread may call MPI, and otherwise at the next
 *   progress. It never runs ahead of an earlier callback of its future. Callbacks nested deeper
 *   than MFUT_MAX_CALLBACK_DEPTH are queued, and have run when the outermost call returns.
 * - An exception that leaves a function which the library has called ends the program with a
 *   message. C++ programs can use <mfut.hpp>, where it fails that function's future. */
#ifndef MFUT_H
#define MFUT_H

#include <mfut/bridge.h>
#include <mfut/diagnostics.h>
#include <mfut/future.h>
#include <mfut/runtime.h>
#include <mfut/version.h>
#include <mfut/work.h>

#endif
