/* From bytes to a program that is safe to run. */
#include "program/program.h"
#include "sim/arguments.h"
#include "sim/registry.h"

#include <ctype.h>
#include <errno.h>
#include <stdalign.h>

#if __has_feature(memory_sanitizer)
#include <sanitizer/msan_interface.h>
#endif

enum {
    MAX_MESSAGE = 1024
};

/* With malloc, decoding would take four times as long under ASan, and have no bound. */
static struct {
    alignas(max_align_t) uint8_t bytes[RF_MAX_DECODED_BYTES];
    size_t used;
    bool full;
} arena;

/* The decoder is not instrumented, so MSan knows nothing of its arguments. */
__attribute__((no_sanitize("memory"))) static void *arena_take(void *context, size_t size)
{
    void *memory = arena.bytes + arena.used;

    (void)context;
    if (size > sizeof(arena.bytes) - arena.used) {
        arena.full = true;
        return NULL;
    }
    arena.used += (size + alignof(max_align_t) - 1) & -alignof(max_align_t);
    return memory;
}

static void arena_keep(void *context, void *memory)
{
    (void)context;
    (void)memory;
}

__attribute__((no_sanitize("memory"))) static const Rocefuzz__Program *unpack(const uint8_t *data,
                                                                              size_t size)
{
    ProtobufCAllocator allocator = {arena_take, arena_keep, NULL};

    arena.used = 0;
    arena.full = false;
#if __has_feature(memory_sanitizer)
    __msan_scoped_disable_interceptor_checks();
#endif
    const Rocefuzz__Program *program = rocefuzz__program__unpack(&allocator, size, data);
#if __has_feature(memory_sanitizer)
    __msan_scoped_enable_interceptor_checks();
    __msan_unpoison(arena.bytes, arena.used);
#endif
    return program;
}

__attribute__((format(printf, 3, 4))) static int refuse(const char **why, int error,
                                                        const char *format, ...)
{
    static char message[MAX_MESSAGE];
    va_list values;

    va_start(values, format);
    vsnprintf(message, sizeof(message), format, values);
    va_end(values);
    /* A name from the program must not bring control characters to a terminal. */
    for (char *at = message; *at; at++)
        *at = isprint((unsigned char)*at) ? *at : '?';
    *why = message;
    return error;
}

static int check_plugin_step(const Rocefuzz__PluginStep *step, size_t index, const char **why)
{
    const struct rf_plugin *plugin = rf_plugin_find(step->plugin);

    if (!plugin)
        return refuse(why, -ENOENT,
                      "step %zu needs the plugin '%.64s', which this target lacks; see --plugin",
                      index, step->plugin ? step->plugin : "");

    const struct rf_operation *operation = rf_operation_find(plugin, step->operation);

    if (!operation)
        return refuse(why, -ENOENT, "step %zu: the plugin '%s' has no operation '%.64s'", index,
                      plugin->name, step->operation ? step->operation : "");

    const char *mistake = rf_read_arguments(operation, step->with, (uint64_t[RF_MAX_ARGUMENTS]){0});

    return mistake ? refuse(why, -EINVAL, "step %zu: %s", index, mistake) : 0;
}

static int check(const Rocefuzz__Program *program, const char **why)
{
    int error = 0;

    if (program->version > RF_PROGRAM_VERSION)
        return refuse(why, -ENOTSUP, "it has format version %u, and this target reads version %d",
                      program->version, RF_PROGRAM_VERSION);
    if (program->n_steps > RF_MAX_STEPS)
        return refuse(why, -E2BIG, "it has %zu steps, and the limit is %d", program->n_steps,
                      RF_MAX_STEPS);
    for (size_t i = 0; i < program->n_steps && !error; i++) {
        if (program->steps[i]->action_case == ROCEFUZZ__STEP__ACTION_PLUGIN)
            error = check_plugin_step(program->steps[i]->plugin, i, why);
    }
    return error;
}

int rf_program_decode(const uint8_t *data, size_t size, const Rocefuzz__Program **program,
                      const char **why)
{
    if (size > RF_MAX_PROGRAM_BYTES)
        return refuse(why, -E2BIG, "it has %zu bytes, and the limit is %d", size,
                      RF_MAX_PROGRAM_BYTES);
    *program = unpack(data, size);
    if (*program)
        return check(*program, why);
    if (arena.full)
        return refuse(why, -E2BIG, "it decodes to more than the limit of %d bytes",
                      RF_MAX_DECODED_BYTES);
    return refuse(why, -EBADMSG, "it is not a program in protobuf's binary form, or is cut off");
}
