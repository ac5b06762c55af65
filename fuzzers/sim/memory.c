/* Application memory: heap buffers at virtual addresses that are the same in every run. */
#include "sim/run.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

RF_CHECK(application_access, "application-access-outside-buffers")
RF_CHECK(application_free, "application-frees-unknown-buffer")
RF_CHECK(unpin_without_pin, "unpin-without-pin")

enum {
    ADDRESS_SPACE_SHIFT = 36, /* the nodes share no address */
    PATTERN_PERIOD = 65521,   /* a prime, so that data from another page or packet differs */
};

struct rf_buffer {
    struct rf_buffer *next;
    uint64_t address;
    size_t length;
    uint8_t bytes[];
};

static uint8_t pattern[PATTERN_PERIOD];

__attribute__((constructor)) static void make_pattern(void)
{
    uint64_t seed = 0;

    for (size_t i = 0; i < sizeof(pattern); i++)
        pattern[i] = (uint8_t)splitmix64(&seed);
}

void rf_pattern(uint64_t address, uint8_t *bytes, size_t length)
{
    for (size_t at = address % PATTERN_PERIOD; length; at = 0) {
        size_t part = length < PATTERN_PERIOD - at ? length : PATTERN_PERIOD - at;

        memcpy(bytes, pattern + at, part);
        bytes += part;
        length -= part;
    }
}

void rf_memory_init(struct rf_node *node)
{
    node->next_address = (uint64_t)(node->index + 1) << ADDRESS_SPACE_SHIFT;
}

static uint8_t *locate(const struct rf_node *node, uint64_t address, uint64_t length)
{
    for (struct rf_buffer *buffer = node->buffers; buffer; buffer = buffer->next) {
        uint64_t offset = address - buffer->address;

        if (offset <= buffer->length)
            return length <= buffer->length - offset ? buffer->bytes + offset : NULL;
    }
    return NULL;
}

const uint8_t *rf_sim_peek(struct rf_run *run, unsigned node, uint64_t address, size_t length)
{
    return locate(&run->nodes[node], address, length);
}

static void announce(struct rf_node *node, enum rf_event_type type, uint64_t address, size_t length,
                     const uint8_t *bytes, const struct roce_memory_access *access)
{
    rf_sim_emit(node->run,
                &(struct rf_event){type, node->index, .memory = {address, length, bytes, access}});
}

int rf_buffer_create(struct rf_run *run, unsigned node, size_t length, uint64_t *address)
{
    struct rf_node *host = &run->nodes[node];

    if (length > run->options.limits.memory - run->used.memory)
        return -ENOMEM;

    struct rf_buffer *buffer = rf_heap_allocate(run, sizeof(*buffer) + length);

    *buffer = (struct rf_buffer){host->buffers, host->next_address, length};
    rf_pattern(buffer->address, buffer->bytes, length);
    host->buffers = buffer;
    /* At least one page after each buffer stays unmapped. */
    host->next_address += ((length + RF_PAGE_SIZE - 1) / RF_PAGE_SIZE + 1) * RF_PAGE_SIZE;
    run->used.memory += length;
    rf_count_bytes(run, length);
    *address = buffer->address;
    announce(host, RF_EVENT_BUFFER_CREATED, buffer->address, length, buffer->bytes, NULL);
    return 0;
}

static void unlink_buffer(struct rf_run *run, struct rf_buffer **link)
{
    struct rf_buffer *buffer = *link;

    *link = buffer->next;
    run->used.memory -= buffer->length;
    rf_heap_free(run, buffer);
}

void rf_buffer_free(struct rf_run *run, unsigned node, uint64_t address)
{
    struct rf_node *host = &run->nodes[node];
    struct rf_buffer **link = &host->buffers;

    while (*link && (*link)->address != address)
        link = &(*link)->next;
    if (!*link)
        rf_check_application_free(run, "node=%u address=%#" PRIx64, node, address);

    size_t length = (*link)->length;

    unlink_buffer(run, link);
    announce(host, RF_EVENT_BUFFER_FREED, address, length, NULL, NULL);
}

void rf_memory_free_all(struct rf_node *node)
{
    while (node->buffers)
        unlink_buffer(node->run, &node->buffers);
}

static uint8_t *locate_own(struct rf_run *run, unsigned node, uint64_t address, size_t length)
{
    uint8_t *place = locate(&run->nodes[node], address, length);

    if (!place)
        rf_check_application_access(run, "node=%u address=%#" PRIx64 " length=%zu", node, address,
                                    length);
    rf_count_bytes(run, length);
    return place;
}

void rf_memory_read(struct rf_run *run, unsigned node, uint64_t address, void *bytes, size_t length)
{
    if (length)
        memcpy(bytes, locate_own(run, node, address, length), length);
}

void rf_memory_write(struct rf_run *run, unsigned node, uint64_t address, const void *bytes,
                     size_t length)
{
    if (!length)
        return;

    uint8_t *place = locate_own(run, node, address, length);

    memmove(place, bytes, length);
    announce(&run->nodes[node], RF_EVENT_APP_WRITE, address, length, place, NULL);
}

static int finish_access(struct rf_node *node, enum rf_event_type type,
                         const struct roce_memory_access *access, const uint8_t *place)
{
    if (place)
        rf_count_bytes(node->run, access->length);
    announce(node, type, access->address, access->length, place, access);
    return place ? 0 : -EFAULT;
}

static bool can_pin(const struct rf_node *node, uint64_t address, uint64_t length)
{
    const struct rf_guest *guest = node->run->guest;

    return !length || locate(node, address, length) ||
           (guest && guest->pin(guest->context, node->index, address, length));
}

int rf_hook_read_memory(void *context, const struct roce_memory_access *access, void *bytes)
{
    struct rf_node *node = context;
    const struct rf_guest *guest = node->run->guest;
    const uint8_t *place = locate(node, access->address, access->length);

    if (place)
        memcpy(bytes, place, access->length);
    else if (guest && guest->read(guest->context, node->index, access, bytes))
        place = bytes;
    return finish_access(node, RF_EVENT_ENGINE_READ, access, place);
}

int rf_hook_write_memory(void *context, const struct roce_memory_access *access, const void *bytes)
{
    struct rf_node *node = context;
    const struct rf_guest *guest = node->run->guest;
    uint8_t *place = locate(node, access->address, access->length);

    if (place)
        memcpy(place, bytes, access->length);
    else if (guest && guest->write(guest->context, node->index, access, bytes))
        return finish_access(node, RF_EVENT_ENGINE_WRITE, access, bytes);
    return finish_access(node, RF_EVENT_ENGINE_WRITE, access, place);
}

int rf_hook_pin(void *context, uint64_t address, uint64_t length, bool writable)
{
    struct rf_node *node = context;

    (void)writable;
    if (rf_hook_fails(node, RF_FAULT_PIN))
        return -ENOMEM;
    if (!can_pin(node, address, length)) {
        rf_announce_fault(node, RF_FAULT_PIN);
        return -EFAULT;
    }
    node->pins++;
    return 0;
}

void rf_hook_unpin(void *context, uint64_t address, uint64_t length)
{
    struct rf_node *node = context;

    if (!node->pins)
        rf_check_unpin_without_pin(node->run, "address=%#" PRIx64 " length=%" PRIu64, address,
                                   length);
    node->pins--;
}
