/* From MPI's handles to our pending requests. Only the wrappers need this, so it is kept only
 * where they are linked. */
#ifndef MFUT_GREQUEST_DIRECTORY_H
#define MFUT_GREQUEST_DIRECTORY_H

#include "grequest/request.h"

void mfi_directory_add(struct request *request);
void mfi_directory_remove(struct request *request);

/* The future of a pending request, with a hold on it, or NULL for any other handle. The request
 * itself stays valid for as long as its caller keeps the handle. */
mfut_future *mfi_directory_find(MPI_Request handle, struct request **request);

#endif
