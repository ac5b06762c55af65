/* The kind of device that all sides have, and the name of its interface. */
#ifndef RF_VERBS_PROFILE_H
#define RF_VERBS_PROFILE_H

#include "shim/profiles.h"

/* Is called once, with what the target itself holds, or NULL. The environment comes before that.
 * An unknown profile or a bad name is a broken set-up. */
void rf_vb_choose_profile(const char *profile, const char *interface);

const struct roce_profile *rf_vb_profile(void);
const char *rf_vb_interface(void);

#endif
