/* A peer that misbehaves. A lie is a step that changes one message of a side, as that side sends
 * it. From the first that takes effect on, only those who were lied to are judged. */
#ifndef RF_VERBS_PEER_LIES_H
#define RF_VERBS_PEER_LIES_H

#include "verbs/task.h"

enum {
    /* A changed message is a copy, so the bytes of a longer one stay as they are. */
    RF_VB_LONGEST_LIE = 64 << 20,
    RF_VB_MAX_MESSAGE_NUMBER = UINT16_MAX,
};

enum rf_vb_lie_kind {
    RF_VB_CHANGE_BYTES,
    RF_VB_CHANGE_LENGTH,
    RF_VB_CHANGE_IMMEDIATE,
    RF_VB_CHANGE_PRIVATE_DATA,
    RF_VB_NO_LIE,
};

struct rf_vb_lie {
    enum rf_vb_lie_kind kind;
    unsigned node;
    uint32_t number; /* of the message */
    uint32_t value;  /* an offset, a length, or the immediate data */
    uint32_t more;   /* copies of the data, after the first */
    const uint8_t *data;
    size_t length;
};

/* What a side sends. Its private data is numbered apart from its other messages. */
struct rf_vb_message {
    const char *noun;
    unsigned node;
    unsigned receivers; /* a bit for each node; never its own */
    bool is_private_data;
    bool is_read;
    bool is_datagram;
    bool has_immediate;
    bool is_changed;
    uint32_t number;
    uint32_t immediate;
    uint32_t length;
    uint32_t given; /* how much of that is the application's, and not the CM's padding */
    /* The bytes that its latest lie has written. */
    uint32_t changed_from;
    uint32_t changed_to;
};

/* The part of a run's state that belongs here. */
struct rf_vb_lies {
    struct rf_vb_planned_lie *planned;
    const struct rf_vb_side *liar;
    unsigned deceived;              /* a bit for each node */
    uint32_t sent[RF_MAX_NODES][2]; /* messages, and private data */
};

/* lies.c */

/* The operations' names, by their kinds. */
extern const char *const rf_vb_lie_names[RF_VB_NO_LIE];
enum rf_vb_lie_kind rf_vb_lie_kind(const char *operation);
/* The kind that changes the bytes of this message. */
enum rf_vb_lie_kind rf_vb_kind_for_bytes(const struct rf_vb_message *message);

void rf_vb_change_bytes(struct rf_run *run, void *world, const struct rf_step *step);
void rf_vb_change_length(struct rf_run *run, void *world, const struct rf_step *step);
void rf_vb_change_immediate(struct rf_run *run, void *world, const struct rf_step *step);
void rf_vb_change_private_data(struct rf_run *run, void *world, const struct rf_step *step);

/* Whether nothing that the side does is a finding, since it has lied or stands by. */
bool rf_vb_is_unjudged(const struct rf_vb_side *side);
/* Ends an unjudged side that cannot go on, as a kill does. Returns only if it is not running. */
void rf_vb_kill_unjudged(struct rf_vb_side *side);

/* The hook `rewrite` of a side's device. */
void rf_vb_rewrite(void *side, struct roce_uverbs_message *posted);
/* Whether a lie or a hint may need the side's messages. */
bool rf_vb_follows_messages(const struct rf_vb_side *side);
/* The sides that a packet to this address reaches. */
unsigned rf_vb_receivers_at(const struct rf_vb_side *sender, const struct roce_gid *address);
/* Applies the lies to `count` bytes of a message, from `start` on. */
void rf_vb_overwrite(struct rf_vb_side *side, struct rf_vb_message *message, uint32_t start,
                     uint8_t *bytes, uint32_t count);

/* reads.c: a READ's response is a message of the side whose memory is read. */

void rf_vb_follow_reads(struct rf_vb_side *side, const struct roce_event *event);
/* The device has fetched these bytes for the peer. */
void rf_vb_rewrite_response(struct rf_vb_side *side, const struct roce_memory_access *access,
                            void *bytes);

#endif
