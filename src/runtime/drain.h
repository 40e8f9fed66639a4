/* Bringing every future to its end, for the last mfut_finalize. */
#ifndef MFUT_RUNTIME_DRAIN_H
#define MFUT_RUNTIME_DRAIN_H

/* Returns when every future has ended and every callback has run. */
void mfi_drain_futures(void);

/* Then reports the work that was cut short, and the failures that nobody has looked at. */
void mfi_report_losses(void);

#endif
