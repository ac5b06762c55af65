#include "targets/harness.h"

#include "sim/arena.h"
#include "sim/arguments.h"
#include "sim/registry.h"

#include <errno.h>
#include <internal/json.h>
#include <limits.h>
#include <sanitizer/asan_interface.h>
#include <stdlib.h>
#include <string.h>

#pragma weak rf_after_fatal_report

enum {
    DESCRIPTION_VERSION = 1
};

static struct rf_sim_options options;
static struct rf_run *current_run;
static bool explain;

/* A failed check traps, and the sanitizer is to print its stack. A run frees all that it allocates,
 * so a quarantine far larger than a run would only push the heap out of the cache. */
const char *__asan_default_options(void)
{
    return "handle_sigill=1:quarantine_size_mb=8";
}

const char *__msan_default_options(void);
const char *__msan_default_options(void)
{
    return "handle_sigill=1";
}

/* OSS-Fuzz also traces unsigned overflow, which is defined, and is how PSNs and hashes work. */
const char *__ubsan_default_options(void);
const char *__ubsan_default_options(void)
{
    return "silence_unsigned_overflow=1:print_stacktrace=1";
}

static void trace_sanitizer_report(const char *report)
{
    (void)report;
    if (current_run)
        rf_sim_trace_finding(current_run, "sanitizer-report");
    if (rf_after_fatal_report)
        rf_after_fatal_report();
}

void __ubsan_on_report(void);
void __ubsan_on_report(void)
{
    trace_sanitizer_report(NULL);
}

static const char *setting(const char *name)
{
    const char *value = getenv(name);

    return value && *value ? value : NULL;
}

static bool is_on(const char *name)
{
    return setting(name) && strcmp(setting(name), "0") != 0;
}

static void load_plugins(const char *list)
{
    char path[PATH_MAX + 1];

    while (list && *list) {
        size_t length = strcspn(list, ":");

        snprintf(path, sizeof(path), "%.*s", (int)length, list);
        if (length && rf_plugin_load(path))
            break;
        list += length + (list[length] == ':');
    }
    if (rf_plugin_error())
        rf_fatal(rf_plugin_error());
}

__attribute__((noreturn)) static void fail_to_write(const char *variable)
{
    char text[BUFSIZ];

    snprintf(text, sizeof(text), "%s: cannot write %s: %s", variable, setting(variable),
             strerror(errno));
    rf_fatal(text);
}

/* libFuzzer runs an input twice if it leaves an allocation behind, so stdio gets its buffer now. */
static FILE *open_output(const char *variable, const char *mode, char *buffer)
{
    const char *path = setting(variable);

    if (!path)
        return NULL;

    FILE *file = strcmp(path, "-") ? fopen(path, mode) : stdout;

    if (!file)
        fail_to_write(variable);
    setvbuf(file, buffer, _IOFBF, BUFSIZ);
    return file;
}

static void open_outputs(void)
{
    static char buffers[5][BUFSIZ];
    FILE *transitions = open_output("ROCEFUZZ_TRANSITIONS", "a", buffers[0]);
    FILE *calls = open_output("ROCEFUZZ_CALLS", "w", buffers[3]);
    FILE *counts = open_output("ROCEFUZZ_COUNTS", "a+", buffers[4]);

    if (counts && !rf_count_endings(counts))
        fail_to_write("ROCEFUZZ_COUNTS");
    options.trace = open_output("ROCEFUZZ_TRACE", "w", buffers[1]);
    options.traces_calls = is_on("ROCEFUZZ_TRACE_CALLS");
    options.pcap = open_output("ROCEFUZZ_PCAP", "wb", buffers[2]);
    if (options.pcap)
        rf_pcap_begin(options.pcap);
    if (transitions)
        rf_count_transitions(transitions);
    if (calls)
        rf_log_calls(calls);
}

static void describe_values(struct json *out, const struct rf_operation *operation)
{
    json_open(out, "values", '{');
    for (size_t i = 0; i < RF_MAX_ARGUMENTS && operation->arguments[i].name; i++) {
        json_open(out, operation->arguments[i].name, '[');
        for (uint64_t value = 0; rf_value_name(operation, i, value); value++)
            json_string(out, NULL, rf_value_name(operation, i, value));
        json_close(out, ']');
    }
    json_close(out, '}');
}

static void describe_plugin(struct json *out, const struct rf_plugin *plugin)
{
    json_open(out, NULL, '{');
    json_string(out, "name", plugin->name);
    json_open(out, "operations", '[');
    for (size_t i = 0; i < plugin->operation_count; i++) {
        const struct rf_operation *operation = &plugin->operations[i];

        json_open(out, NULL, '{');
        json_string(out, "name", operation->name);
        json_open(out, "arguments", '[');
        for (size_t j = 0; j < RF_MAX_ARGUMENTS && operation->arguments[j].name; j++)
            json_string(out, NULL, operation->arguments[j].name);
        json_close(out, ']');
        describe_values(out, operation);
        json_close(out, '}');
    }
    json_close(out, ']');
    json_close(out, '}');
}

static void describe(const char *name, const char *input, size_t max_len)
{
    struct json out = {.file = stdout};
    size_t count;
    const struct rf_plugin *const *plugins = rf_plugins(&count);

    json_open(&out, NULL, '{');
    json_number(&out, "version", DESCRIPTION_VERSION);
    json_string(&out, "name", name);
    json_string(&out, "input", input);
    json_string(&out, "sanitizer", RF_SANITIZERS);
    json_string(&out, "commit", rf_commit);
    json_number(&out, "max_len", max_len);
    json_open(&out, "plugins", '[');
    for (size_t i = 0; i < count; i++)
        describe_plugin(&out, plugins[i]);
    json_close(&out, ']');
    json_close(&out, '}');
}

void rf_harness_init(const char *name, const char *input, size_t max_len)
{
    load_plugins(setting("ROCEFUZZ_PLUGINS"));
    if (is_on("ROCEFUZZ_DESCRIBE")) {
        describe(name, input, max_len);
        rf_flush(stdout, "its description");
        _Exit(0);
    }
    explain = is_on("ROCEFUZZ_EXPLAIN");
    open_outputs();
    rf_arena_warm_up();
    options.plugins = rf_plugins(&options.plugin_count);
#if __has_feature(address_sanitizer)
    /* It is called after the report, so a broken list of ids cannot spoil that. */
    __asan_set_error_report_callback(trace_sanitizer_report);
#endif
}

void rf_harness_set_nodes(unsigned count)
{
    options.node_count = count;
}

struct rf_run *rf_harness_begin(void)
{
    current_run = rf_sim_create(&options);
    return current_run;
}

void rf_harness_end(struct rf_run *run)
{
    rf_sim_finish(run);
    current_run = NULL;
}

void rf_harness_pass_over(const char *why)
{
    /* libFuzzer gives up if none of its first inputs has any coverage. */
    rf_feature(NULL, 0);
    rf_harness_conclude(why ? RF_REFUSED : RF_NORMAL, why);
}

bool rf_harness_explains(void)
{
    return explain;
}

void rf_harness_explain(const char *verdict, const char *why)
{
    if (explain)
        fprintf(stderr, "rocefuzz: %s: %s\n", verdict, why);
}
