/* How the search chooses its lies. What is here outlives a run, and has no effect on one. */
#ifndef RF_VERBS_PEER_HINTS_H
#define RF_VERBS_PEER_HINTS_H

#include "mutate/random.h"
#include "program/program.h"
#include "program/values.h"
#include "verbs/peer/comparisons.h"
#include "verbs/peer/lies.h"

enum {
    RF_VB_MAX_LIES = 8, /* in an input that the search makes */
    RF_VB_SAMPLE_BYTES = 512,
    RF_VB_KEPT_INPUT_BYTES = 4096, /* a longer input gives no hints */
    /* A hint of this worth goes before most guesses. */
    RF_VB_STRONG_HINT = 10,
};

/* The first bytes of a message. */
struct rf_vb_sample {
    struct rf_vb_message message;
    uint32_t count;
    uint8_t bytes[RF_VB_SAMPLE_BYTES];
};

/* A lie that holds its own data; lie.data is not used. */
struct rf_vb_proposal {
    struct rf_vb_lie lie;
    uint8_t data[RF_VB_OPERAND_BYTES];
    uint64_t context; /* what else the message must hold; it is tried once in each */
    bool is_constant; /* of the receiver's code, and so it may open the way to more */
    bool goes_under;  /* the input's own lies, which thus keep their bytes */
};

struct rf_vb_input {
    size_t size;
    uint8_t bytes[RF_VB_KEPT_INPUT_BYTES];
};

/* search.c */

/* Reads the option, once. */
void rf_vb_choose_liars(unsigned side_count);
/* The sides that the search may make lie: a bit for each node. */
extern unsigned rf_vb_liars;
/* As rf_target.suggest. */
size_t rf_vb_suggest_lie(uint8_t *data, size_t size, size_t room, uint64_t seed);
/* As rf_profile.withholds. */
bool rf_vb_is_lie(const struct rf_operation *operation);
/* Gives those of a program's lies that hints have taken from constants, and returns their number.
 */
unsigned rf_vb_find_constants(const Rocefuzz__Program *program, struct rf_vb_lie *lies);

/* hints.c: where the receiver has compared a part of a message with something else. */

/* The backend defines this. */
struct rf_vb_comparisons *rf_vb_backend_comparisons(void);

/* These frame each run. Only some are watched, since that takes time. */
void rf_vb_hints_begin(const Rocefuzz__Program *program);
void rf_vb_hints_end(void);
void rf_vb_watch_next_run(void);
bool rf_vb_wants_hints(void);
size_t rf_vb_size_of_last_run(void);
/* Gives a sample of zeroes for the caller to fill and to end, or NULL if none is wanted. */
struct rf_vb_sample *rf_vb_begin_sample(const struct rf_vb_message *message);
void rf_vb_end_sample(struct rf_vb_sample *sample);

/* pool.c: the hints that wait for their turn. */

void rf_vb_create_pool(void);
uint64_t rf_vb_digest_of(const struct rf_vb_lie *lie, const uint8_t *data);
/* `worth` says how likely it is to matter, and `place` which comparison or sweep it comes from. */
void rf_vb_offer_hint(const struct rf_vb_proposal *proposal, const struct rf_vb_input *input,
                      uint32_t place, int worth);
/* Takes the best hint that is worth at least so much. Gives the input that it is for, or NULL. */
const struct rf_vb_input *rf_vb_take_hint(int least_worth, struct rf_vb_proposal *proposal);

/* guesses.c: lies for which there is no hint. */

/* Notes a message as a side has really sent it, in a run of this input. */
void rf_vb_learn_message(const struct rf_vb_sample *sample, const struct rf_vb_input *input);
/* The receiver has shown that it cares about the message that this lie is about. */
void rf_vb_favour_message(const struct rf_vb_lie *lie);
/* Offers a large value for each field of that message's header, as hints for the input. */
void rf_vb_sweep(const struct rf_vb_lie *lie, const struct rf_vb_input *input, int worth);
/* Makes up a lie about a message of one of these sides. With `earlier`, it is about the same
 * message as that. Returns false if no such message is known. */
bool rf_vb_guess(struct rf_random *random, unsigned liars, const struct rf_vb_lie *earlier,
                 struct rf_vb_proposal *proposal);

#endif
