#include "verbs/profile.h"

#include "sim/sim.h"

#include <stdlib.h>

static const struct roce_profile *chosen_profile;
static const char *chosen_interface;

static const char *setting(const char *variable, const char *otherwise)
{
    const char *value = getenv(variable);

    return value && *value ? value : otherwise;
}

void rf_vb_choose_profile(const char *profile, const char *interface)
{
    chosen_profile = roce_profile_find(setting(ROCE_PROFILE_VARIABLE, profile));
    if (!chosen_profile)
        rf_fatal(ROCE_PROFILE_VARIABLE " names no profile; give rxe, mlx5 or ib");
    chosen_interface =
        setting(ROCE_INTERFACE_VARIABLE, interface ? interface : chosen_profile->interface);
    if (!chosen_interface)
        chosen_interface = "eth0";
    if (!roce_is_interface_name(chosen_interface))
        rf_fatal(ROCE_INTERFACE_VARIABLE " holds a name that no network interface can have");
}

const struct roce_profile *rf_vb_profile(void)
{
    return chosen_profile;
}

const char *rf_vb_interface(void)
{
    return chosen_interface;
}
