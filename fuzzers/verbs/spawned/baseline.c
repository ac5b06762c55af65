/* Real programs leave objects and heap blocks to their exit. So what the run without faults leaves
 * is only a note, and the other runs are judged against it. */
#include "verbs/excuses.h"
#include "verbs/failures.h"
#include "verbs/leftovers.h"
#include "verbs/spawned/spawned.h"
#include "verbs/text.h"

#include <internal/splitmix64.h>
#include <stdlib.h>
#include <string.h>

#define LEAK "Direct leak of "
#define FRAME "    #"

enum {
    MAX_PLACES = 1024,
    FRAMES_OF_A_PLACE = 3, /* its callers further out may differ from run to run */
    SIZES_REMEMBERED = 1024,
    DECIMAL = 10,
};

/* How many things were made at each place. */
struct tally {
    size_t count;
    struct place {
        uint64_t key;
        size_t things;
    } places[MAX_PLACES];
};

struct rf_sp_baseline {
    bool has_ended_well;
    enum rf_sp_telling told_to_end;
    struct tally left; /* objects and heap blocks, and places of undefined behaviour */

    /* A search for leaks takes many runs' time, so it is made only after an unusual end. */
    uint64_t harmless_heap_sizes[SIZES_REMEMBERED];
    uint8_t counters_seen[RF_SP_COUNTERS];
};

struct rf_sp_run_kind rf_sp_run_kind;

static struct rf_sp_baseline *baseline_of(const struct rf_sp_process *process)
{
    static struct rf_sp_baseline all[RF_MAX_NODES];

    return &all[process->program->node];
}

/* Returns the new number at that place. With too many places, the last stands for the rest. */
static size_t add(struct tally *tally, uint64_t key, size_t things)
{
    size_t i = 0;

    while (i < tally->count && tally->places[i].key != key)
        i++;
    if (i == MAX_PLACES)
        i--;
    else if (i == tally->count && !things)
        return 0;
    else if (i == tally->count)
        tally->places[tally->count++] = (struct place){key, 0};
    return tally->places[i].things += things;
}

/* Counts things in this run, and returns whether they are now more than without faults. */
static bool is_more(const struct rf_sp_process *process, struct tally *run, uint64_t key,
                    size_t things)
{
    struct tally *usual = &baseline_of(process)->left;

    return add(run, key, things) > add(usual, key, rf_sp_run_kind.sets_baseline ? things : 0);
}

static uint64_t mix_text(uint64_t key, const char *text, size_t length)
{
    for (size_t i = 0; i < length; i++)
        key = splitmix64(&key) + text[i];
    return key;
}

/* Notes go to a file of their own, since in a log their stacks would be taken for a crash's. */
__attribute__((format(printf, 1, 2))) static void note(const char *format, ...)
{
    const char *path = getenv("ROCEFUZZ_NOTES");
    FILE *file = path ? fopen(path, "a") : NULL;
    va_list values;

    if (!path)
        return;
    if (!file)
        rf_fatal("cannot write the file of ROCEFUZZ_NOTES");
    va_start(values, format);
    vfprintf(file, format, values);
    va_end(values);
    rf_flush(file, "the notes");
    fclose(file);
}

/* Objects */

struct search {
    const struct rf_sp_process *process;
    bool reports;
    bool found;
    struct tally tally;
};

static void judge_object(void *context, const struct rf_vb_leftover *left)
{
    struct search *search = context;
    const struct rf_vb_side *side = search->process->side;
    uint64_t key = mix_text(left->last_destroy != NULL, left->destructor, strlen(left->destructor));

    for (unsigned i = 0; i < left->made->depth && i < FRAMES_OF_A_PLACE; i++)
        key = splitmix64(&key) + (uintptr_t)left->made->frames[i];
    /* A destroy that fails is a mistake in any run, but must not stop all the others. */
    if (is_more(search->process, &search->tally, key, 1) ||
        (left->last_destroy && rf_sp_run_kind.is_plain_input)) {
        search->found = true;
        if (search->reports)
            rf_vb_report_left(side, left);
    } else if (rf_sp_run_kind.is_plain_input && search->reports &&
               add(&search->tally, key, 0) == 1) {
        note("the %s ends without %s for what is made here:\n%s", side->name, left->destructor,
             rf_vb_stack_text(left->made));
    }
}

static bool search_objects(const struct rf_sp_process *process, bool reports)
{
    static struct search search;

    search.process = process;
    search.reports = reports;
    search.found = false;
    search.tally.count = 0;
    rf_vb_each_leftover(process->side, judge_object, &search);
    return search.found;
}

bool rf_sp_has_more_than_usual(const struct rf_sp_process *process)
{
    return !rf_sp_run_kind.sets_baseline && search_objects(process, false);
}

/* Heap blocks */

static bool has_new_coverage(struct rf_sp_baseline *baseline)
{
    const uint8_t *counters = rf_sp_target.common->counters;
    bool is_new = false;

    for (size_t at = 0; at < RF_SP_COUNTERS; at += sizeof(uint64_t)) {
        for (size_t i = at; *(const uint64_t *)&counters[at] && i < at + sizeof(uint64_t); i++) {
            is_new |= counters[i] && !baseline->counters_seen[i];
            baseline->counters_seen[i] |= counters[i];
        }
    }
    return is_new;
}

/* It passes over the addresses, and takes each frame's module and offset. */
static uint64_t key_of_leak(const char *leak, const char *end)
{
    uint64_t key = 0;

    for (unsigned i = 0; i <= FRAMES_OF_A_PLACE && (leak = strstr(leak + 1, FRAME)) && leak < end;
         i++) {
        const char *place = leak + strcspn(leak, "(\n");

        key = mix_text(key, place, strcspn(place, "\n"));
    }
    return key;
}

/* rdma-core loses some blocks of its own, about which a program can do nothing. */
static bool is_rdma_cores(const char *leak, const char *end)
{
    const char *caller = strstr(leak, FRAME "1 ");
    size_t length = caller && caller < end ? strcspn(caller, "\n") : 0;

    for (unsigned i = 0; length && i < rf_sp_target.common->module_count; i++) {
        const struct rf_sp_module *module = &rf_sp_target.common->modules[i];

        if ((module->owner == RF_SP_OF_LIBIBVERBS || module->owner == RF_SP_OF_LIBRDMACM) &&
            memmem(caller, length, module->path, strlen(module->path)))
            return true;
    }
    return false;
}

static const char *end_of_leak(const char *leak)
{
    const char *end = strstr(leak, "\n\n");

    return end ? end + 1 : leak + strlen(leak);
}

static void check_heap(struct rf_sp_process *process)
{
    static struct tally tally;
    const struct rf_sp_shared *shared = process->program->shared;
    struct rf_sp_baseline *baseline = baseline_of(process);
    uint64_t size = process->heap_bytes;
    uint64_t *harmless = &baseline->harmless_heap_sizes[size % (SIZES_REMEMBERED - 1)];
    bool found = false;

    if (!size || (!has_new_coverage(baseline) && *harmless == size))
        return;
    *harmless = size;

    int64_t outcome = rf_sp_run_errand(process, RF_SP_FIND_LEAKS, process->ring_bytes);

    if (outcome < 0) {
        fputs(shared->leak_report, stderr);
        rf_fatal("LeakSanitizer has failed in a program; it needs ptrace, or else "
                 "ASAN_OPTIONS=detect_leaks=0");
    }
    tally.count = 0;
    for (const char *leak = shared->leak_report; outcome && (leak = strstr(leak, LEAK));
         leak = end_of_leak(leak)) {
        const char *count = strstr(leak, " in ");
        int length = (int)(end_of_leak(leak) - leak);

        if (is_rdma_cores(leak, leak + length))
            continue;
        if (is_more(process, &tally, key_of_leak(leak, leak + length),
                    count ? strtoul(count + strlen(" in "), NULL, DECIMAL) : 1)) {
            rf_vb_say("%.*s", length, leak);
            if (rf_vb_passes_over(process->side, RF_VB_LEAK, rf_vb_take_message()))
                continue;
            if (!found) {
                rf_before_finding();
                fprintf(stderr, "==%d==ERROR: LeakSanitizer: detected memory leaks in the %s\n\n",
                        shared->settings.pid, process->side->name);
            }
            found = true;
            rf_sp_print_lines(leak, length);
            fputc('\n', stderr);
        } else if (rf_sp_run_kind.is_plain_input) {
            const char *stack = leak + strcspn(leak, "\n");

            note("the %s never frees what is allocated here:%.*s", process->side->name,
                 (int)(leak + length - stack), stack);
        }
    }
    if (found)
        rf_sp_fail();
}

bool rf_sp_usually_told_to_end(const struct rf_sp_process *process)
{
    return baseline_of(process)->told_to_end;
}

/* A process that ends in another way than usual is cut off in the middle of its work. And a server
 * cannot know that a client has gone, if the link has lost the news. */
void rf_sp_check_leftovers(struct rf_sp_process *process)
{
    struct rf_sp_baseline *baseline = baseline_of(process);

    if (rf_sp_run_kind.sets_baseline) {
        baseline->has_ended_well = true;
        baseline->told_to_end = process->told_to_end;
    }
    if (rf_sp_target.allows_leftovers || !baseline->has_ended_well ||
        process->told_to_end > baseline->told_to_end)
        return;
    if (!process->told_to_end || !process->side->world->history->link_has_faults)
        search_objects(process, true);
    check_heap(process);
}

bool rf_sp_is_new_behaviour(struct rf_sp_process *process, const char *place, size_t length)
{
    bool is_usual =
        add(&baseline_of(process)->left, mix_text(0, place, length), rf_sp_run_kind.sets_baseline);

    return !is_usual;
}
