/* What the device suites share. These assert, so they are for the main thread, unless they give a
 * code. */
#ifndef TESTS_DEVICE_FIXTURES_H
#define TESTS_DEVICE_FIXTURES_H

#include "harness.h"

#include <mfut/device.h>

#define FLOAT32 ((DLDataType){kDLFloat, 32, 1})

/* Of a ramp. Its bytes are a power of two, which the allocator does not round. */
enum { LENGTH = 256, BYTES = LENGTH * sizeof(float) };

mfut_device *device_named(const char *name);
mfut_device_stats stats_of(mfut_device *device);
mfut_stream *new_stream(mfut_device *device);
mfut_stream *current_stream(mfut_device *device);
void make_current(mfut_stream *stream);

/* Waits for a future and releases it. */
int finish(mfut_future *f);
int synchronize(mfut_stream *stream);
int drain(mfut_device *device);

/* Element i is first + i. */
mfut_tensor *ramp(mfut_device *device, float first);
mfut_tensor *apply(const char *op, mfut_tensor *a, mfut_tensor *b);
mfut_future *future_of(mfut_tensor *t);

/* Whether element i is first + i * step. The first takes a read's future, and releases it. */
bool gives_ramp(mfut_future *read, float first, float step);
bool holds_ramp(mfut_tensor *t, float first, float step);

/* Reads a tensor, and waits. */
int code_of_read(mfut_tensor *t);

/* Holds streams back until let_go. */
void hold(mfut_stream *stream);
void let_go(void);
bool is_holding(void);

/* The halves of hold, for a test that enqueues the second itself. */
void begin_holding(void);
int block_while_holding(void *unused);

/* Lets work that is wrongly free to run do so, by taking round trips on another stream. That they
 * end also shows that nothing waits for the whole device. */
void let_others_run(mfut_device *device);

/* The shape function of an operator whose output is like its first input. */
int same_shape(const DLTensor inputs[], size_t count, DLTensor *output, void *unused);

/* Each ordering holds back a write on one stream, and consumes it in one way on another. This tells
 * whether the consumer came second. */
extern const int ordering_count;
bool keeps_order(mfut_device *device, int ordering, const char **name);

#endif
