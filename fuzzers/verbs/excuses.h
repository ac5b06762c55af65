/* Findings after which a run can go on. Those that the user has allowed or muted are passed over.
 *
 * The `rocefuzz` command decides which these are, since that takes symbols and bucket ids. It gives
 * us a key for each that it has seen: a digest of the check's name and of the offsets in its
 * stacks.
 */
#ifndef RF_VERBS_EXCUSES_H
#define RF_VERBS_EXCUSES_H

#include "verbs/world.h"

/* In a message, this begins the stacks that do not decide its bucket. */
#define RF_VB_ASIDE "also, "
/* The name of the check for a heap block that is lost. */
#define RF_VB_LEAK "memory-leak"

/* Adds to the message of the next finding. */
__attribute__((format(printf, 1, 2))) void rf_vb_say(const char *format, ...);
/* Gives that message, which is valid until the next begins. */
const char *rf_vb_take_message(void);

/* Whether any finding is passed over at all. */
bool rf_vb_has_excuses(void);
/* Whether the run goes on after the finding that has this name and this message. */
bool rf_vb_passes_over(const struct rf_vb_side *side, const char *name, const char *message);

/* Defines report_ID(side), which reports the message as this finding unless it is passed over. */
#define RF_CHECK_MISUSE(id, name)                                                                  \
    RF_CHECK(id, name)                                                                             \
    static void report_##id(const struct rf_vb_side *side)                                         \
    {                                                                                              \
        const char *message = rf_vb_take_message();                                                \
                                                                                                   \
        if (!rf_vb_passes_over(side, name, message))                                               \
            rf_check_##id(side->world->run, "%s", message);                                        \
    }

#endif
