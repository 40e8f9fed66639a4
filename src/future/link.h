/* Futures that end as another does. */
#ifndef MFUT_FUTURE_LINK_H
#define MFUT_FUTURE_LINK_H

#include "future/dispatch.h"

/* Has f, with STATE_LINKED and its upstream in place, follow that upstream. Needs a frame. */
void mfi_link_attach(mfut_future *f, mfut_future *source);

/* The same for a result whose function has staged a link. */
void mfi_result_attach_link(mfut_future *result);

#endif
