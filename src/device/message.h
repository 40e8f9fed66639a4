/* A tensor as an MPI message. MPI knows no streams, so the elements pass through the host. */
#ifndef MFUT_DEVICE_MESSAGE_H
#define MFUT_DEVICE_MESSAGE_H

#include "device/tensor.h"

struct elements {
    int count;
    MPI_Datatype type;
};

/* Checks that the call may start a message of the tensor, and gives its form. It needs no lock. */
int mfi_message_of(const char *call, const mfut_tensor *t, struct elements *elements);

#endif
