/* The modules that rocefuzz-cc has built. */
#include "verbs/spawned/cc/runtime.h"
#include "verbs/spawned/preload/preload.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/stat.h>

static struct {
    const struct rf_sp_module *module;
    void (*write_profile)(void);
} built[RF_SP_MAX_MODULES];
static unsigned built_count;

/* A module has the same counters in every process and every run. */
RF_PL_EXPORT uint8_t *rocefuzz_add_module(uint32_t *guards, size_t count,
                                          void (*write_profile)(void))
{
    const struct rf_sp_module *module = rf_pl_module_at(guards);
    uint64_t first = module ? rf_pl_hash(module->path) : 0;

    for (size_t i = 0; i < count; i++)
        guards[i] = (first + i) % RF_SP_COUNTERS;
    if (module && write_profile && built_count < RF_SP_MAX_MODULES) {
        built[built_count].module = module;
        built[built_count++].write_profile = write_profile;
    }
    return rf_pl.common->counters;
}

long rf_pl_write_profiles(void)
{
    long list = RF_PL_KERNEL(SYS_open, rf_pl.shared->settings.modules_file,
                             O_WRONLY | O_CREAT | O_APPEND, S_IRUSR | S_IWUSR);

    for (unsigned i = 0; i < built_count; i++) {
        built[i].write_profile();
        RF_PL_KERNEL(SYS_write, list, built[i].module->path, strlen(built[i].module->path) + 1);
    }
    return RF_PL_KERNEL(SYS_close, list);
}

/* A library stays, so that its profile can be written and its frames have names. */
RF_PL_EXPORT int dlclose(void *library)
{
    (void)library;
    return 0;
}
