#include "plugins/workload.h"

#include "sim/registry.h"

#include <string.h>

#if __has_feature(address_sanitizer)
#include <sanitizer/lsan_interface.h>
#define WITH_LSAN(call) call
#else
#define WITH_LSAN(call)
#endif

enum {
    MAX_NAMES = 16,
    PACKETS = 40,
    ALLOCATIONS = 120,
    PIECES_OF_WORK = 120,
};

struct spy {
    const char *names[MAX_NAMES];
    unsigned notes[MAX_NAMES];
    unsigned packets[UINT8_MAX + 1];
    bool falsify;
    unsigned sender;
    uint8_t opcode;
    size_t offset;
};

static unsigned *note_count(struct spy *spy, const char *name)
{
    size_t i = 0;
    while (spy->names[i] && strcmp(spy->names[i], name) != 0)
        assert_in_range(++i, 0, MAX_NAMES - 1);
    spy->names[i] = name;
    return &spy->notes[i];
}

static void observe(struct rf_run *run, void *state, const struct rf_event *event)
{
    (void)run;
    struct spy *spy = state;
    struct roce_headers headers;
    size_t payload;
    if (event->type == RF_EVENT_NOTE)
        ++*note_count(spy, event->note.name);
    if (event->type == RF_EVENT_LINK &&
        roce_wire_decode(event->link.data, event->link.length, &headers, &payload) == 0)
        spy->packets[headers.opcode]++;
}

static enum rf_fate filter(struct rf_run *run, void *state, struct rf_frame *frame)
{
    (void)run;
    struct spy *spy = state;
    struct roce_headers headers;
    size_t payload;
    if (!spy->falsify || frame->node != spy->sender ||
        roce_wire_decode(frame->data, frame->length, &headers, &payload) ||
        headers.opcode != spy->opcode || headers.payload_length <= spy->offset)
        return RF_FATE_DELIVER;
    spy->falsify = false;
    frame->data[payload + spy->offset] ^= 1;
    roce_wire_seal(frame->data, frame->length);
    return RF_FATE_CORRUPT;
}

static const struct rf_plugin spy_plugin = {.version = RF_PLUGIN_VERSION,
                                            .name = "spy",
                                            .state_size = sizeof(struct spy),
                                            .observe = observe,
                                            .filter = filter};

static struct spy *spy_of(struct fixture *fixture)
{
    return rf_state_of(fixture->run, &spy_plugin);
}

struct fixture *workload_open(const struct rf_plugin *plugin)
{
    const struct rf_plugin *plugins[] = {plugin, &spy_plugin};
    return fixture_open(&(struct fixture_options){.partner = FIXTURE_BARE,
                                                  .plugins = plugins,
                                                  .plugin_count = 2,
                                                  .context = plugin,
                                                  .unrecorded = true});
}

void workload_operate(struct fixture *fixture, const char *name, const struct rf_step *step)
{
    const struct rf_plugin *plugin = fixture->options.context;
    const struct rf_operation *operation = rf_operation_find(plugin, name);
    assert_non_null(operation);
    rf_sim_operate(fixture->run, plugin, operation, step);
}

unsigned workload_notes(struct fixture *fixture, const char *name)
{
    return *note_count(spy_of(fixture), name);
}

unsigned workload_packets(struct fixture *fixture, uint8_t opcode)
{
    return spy_of(fixture)->packets[opcode];
}

void workload_falsify(struct fixture *fixture, unsigned sender, uint8_t opcode, size_t offset)
{
    struct spy *spy = spy_of(fixture);
    spy->falsify = true;
    spy->sender = sender;
    spy->opcode = opcode;
    spy->offset = offset;
}

static void finish(struct fixture *fixture, const char *done, unsigned least, unsigned most)
{
    fixture_advance(fixture, RF_SECOND);
    rf_sim_settle(fixture->run);
    assert_null(rf_sim_cut_reason(fixture->run));
    assert_in_range(workload_notes(fixture, done), least, most);
    fixture_close(fixture);
}

void workload_under_each_fault(const struct rf_plugin *plugin, void (*scenario)(struct fixture *),
                               const char *done, unsigned expected)
{
    static const enum rf_fate fates[] = {RF_FATE_DROP, RF_FATE_DUPLICATE, RF_FATE_DELAY};
    for (uint32_t i = 0; i < PACKETS * COUNT_OF(fates); i++) {
        struct fixture *fixture = workload_open(plugin);
        fault_packet(fixture, RF_ANY_SENDER, i / COUNT_OF(fates), fates[i % COUNT_OF(fates)]);
        scenario(fixture);
        finish(fixture, done, expected, expected);
    }
    for (uint32_t skip = 0; skip < ALLOCATIONS; skip++) {
        struct fixture *fixture = workload_open(plugin);
        rf_sim_fail(fixture->run, RF_FAULT_ALLOCATION, skip, 1);
        scenario(fixture);
        finish(fixture, done, expected - 1, expected);
    }
    for (uint32_t pieces = 0; pieces < PIECES_OF_WORK; pieces++) {
        struct fixture *fixture = workload_open(plugin);
        scenario(fixture);
        rf_sim_run(fixture->run, pieces);
        rf_sim_remove_device(fixture->run, pieces % RF_NODES);
        finish(fixture, done, 0, expected);
    }
}

int workload_allow_leaks(void **state)
{
    (void)state;
    WITH_LSAN(__lsan_disable());
    return 0;
}

int workload_forbid_leaks(void **state)
{
    (void)state;
    WITH_LSAN(__lsan_enable());
    return 0;
}
