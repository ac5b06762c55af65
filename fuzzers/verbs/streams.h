/* An end of a TCP connection, a socket pair or a pipe; or a listener. Data arrives at once, and a
 * write never blocks. */
#ifndef RF_VERBS_STREAMS_H
#define RF_VERBS_STREAMS_H

#include "verbs/files.h"

struct rf_vb_stream {
    struct rf_vb_file file;
    struct rf_vb_stream *peer;
    struct rf_vb_chunk *first; /* that it has received */
    struct rf_vb_chunk *last;
    bool peer_done; /* no more will come */
    bool done;      /* it writes no more */
    bool closed;
    bool was_reset;

    int family;
    bool for_datagrams;
    uint16_t port;
    bool listening;
    struct rf_vb_stream *backlog; /* a listener's first connection, or a connection's next */
};

/* The side's stream with this descriptor; or NULL, with an error. */
struct rf_vb_stream *rf_vb_stream(const struct rf_vb_side *side, int fd, int *error);
/* How many bytes wait to be read. */
size_t rf_vb_stream_waiting(const struct rf_vb_stream *stream);
/* Tells the peer that no more will come. */
void rf_vb_stream_shut(struct rf_vb_stream *stream);

#endif
