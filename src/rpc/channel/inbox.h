/* Taking packets apart. The frames of flow control end here, and the others go to the owner. */
#ifndef MFUT_RPC_CHANNEL_INBOX_H
#define MFUT_RPC_CHANNEL_INBOX_H

#include "rpc/channel/channel.h"

/* Handles a frame whole; or does nothing and gives false, for lack of memory, and gets it again at
 * the next poll. Of one that is not `sound`, only the kind and the number are known. */
typedef bool frame_handler(struct channel *channel, struct peer *peer, const struct frame *frame,
                           bool sound);

/* Takes in some of the packets that have come, the next of which `first` shows. */
void mfi_inbox_take(struct channel *channel, struct transport *transport,
                    struct received_packet *first, frame_handler *handle);

/* Tells whether any had come. */
HOT_INLINE bool inbox_poll(struct channel *channel, struct transport *transport,
                           frame_handler *handle)
{
    struct received_packet packet;
    bool has_come = transport->type->peek(transport, &packet);
    if (has_come)
        mfi_inbox_take(channel, transport, &packet, handle);
    transport->was_active = has_come;
    return has_come;
}

#endif
