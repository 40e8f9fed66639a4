/* Bringing every future to its end. */
#ifndef MFUT_RUNTIME_DRAIN_H
#define MFUT_RUNTIME_DRAIN_H

/* Cancels, abandons and drives until no future is pending and no callback is left. The library
 * must be closing, so that no new work starts. */
void mfi_drain_futures(void);

#endif
