/* A stream is one QP's requests to its peer, and the responses to them. The rules here hold
 * wherever the stream is watched, whatever was lost before or after that point. */
#ifndef ROCEFUZZ_WIRE_STREAM_H
#define ROCEFUZZ_WIRE_STREAM_H

#include "history.h"

/* The MSN that the responder had when the history's count of messages was 0. */
struct rf_msn_base {
    bool bounded;
    bool settled; /* `least` can be trusted: the responder is not just responding to old retries */
    int64_t least;
    int64_t most;
    int64_t latest; /* the MSN of the response to the highest position, without wrapping */
};

/* Start from zeroes, and call rf_stream_begin. */
struct rf_stream {
    uint32_t mtu; /* 0 while unknown */
    bool begun;
    bool from_start;   /* `start` is the connection's first PSN */
    bool synchronized; /* nothing that was sent unseen can still get a response */
    bool has_repeats;  /* the responder may have got a request twice */
    struct rf_history history;
    struct rf_history read_retries; /* those that ask for part of a READ, in order of arrival */
    int64_t start;
    int64_t end;        /* after the highest request */
    int64_t whole_from; /* no request between this and `end` was missed */
    uint32_t messages;

    int64_t acknowledged;        /* the responder has confirmed all below this */
    int64_t after_read_response; /* the position after the latest READ response */
    int64_t failed_at;           /* what a fatal NAK named */
    bool failed;
    struct rf_msn_base msn;
};

/* Forgets all but the MTU, and starts at a PSN, which is the connection's first if `from_start`. */
void rf_stream_begin(struct rf_stream *stream, uint32_t psn, bool from_start);

/* Judges and records a request at a position, be it new or a retry. */
void rf_stream_request(struct rf_judge *judge, struct rf_stream *stream,
                       const struct rf_packet *packet, int64_t position);

/* Records, without judging it, that a READ was asked for again. */
void rf_stream_read_again(struct rf_judge *judge, struct rf_stream *stream,
                          const struct rf_packet *packet, int64_t position);

/* Judges a response that names a position. The caller judges whether that was ever requested. */
void rf_stream_response(struct rf_judge *judge, struct rf_stream *stream,
                        const struct rf_packet *packet, int64_t position);

static inline bool rf_is_positive(const struct rf_packet *response)
{
    return rf_syndrome_kind(response->syndrome) == RF_ACK_POSITIVE;
}

static inline bool rf_is_rnr_nak(const struct rf_packet *response)
{
    return rf_syndrome_kind(response->syndrome) == RF_ACK_RNR;
}

static inline bool rf_is_nak(const struct rf_packet *response, enum rf_nak_code code)
{
    return rf_syndrome_kind(response->syndrome) == RF_ACK_NAK &&
           rf_syndrome_value(response->syndrome) == code;
}

static inline bool rf_is_fatal_nak(const struct rf_packet *response)
{
    return rf_syndrome_kind(response->syndrome) == RF_ACK_NAK &&
           !rf_is_nak(response, RF_NAK_SEQUENCE);
}

#endif
