#include "common.h"

#include <mfut/device.h>

extern const float *values;
extern int right;
extern int left;
extern void *queue, *buffer, *event;
extern mfut_stream *stream;
extern float *face, *ghost;
void enqueue_pack(void *queue, float *face);
void enqueue_unpack(void *queue, float *ghost);
