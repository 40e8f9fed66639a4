/* From frames to incoming calls and answers. All of it is under the endpoint's lock. */
#ifndef MFUT_RPC_RECEIVE_H
#define MFUT_RPC_RECEIVE_H

#include "rpc/channel/inbox.h"
#include "rpc/endpoint.h"

frame_handler mfi_receive_frame;

/* Gives room to the calls that have asked for it, as far as there is any. Tells whether there was.
 */
bool mfi_receive_admit(mfut_rpc *rpc);

/* For a closed endpoint: fails the calls whose bulk transfers have not begun. */
void mfi_receive_close(mfut_rpc *rpc);

#endif
