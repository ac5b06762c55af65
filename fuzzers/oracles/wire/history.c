#include "history.h"

#include <libdeflate.h>
#include <string.h>

enum {
    FIRST_CAPACITY = 8,
    MAX_CAPACITY = 2048,
};

struct rf_request rf_request_of(const struct rf_judge *judge, const struct rf_packet *packet,
                                int64_t position, uint32_t mtu)
{
    struct rf_request request = {
        .position = position,
        .span = 1,
        .remaining = -1,
        .sent_at = judge->now,
        .address = packet->address,
        .swap_add = packet->swap_add,
        .compare = packet->compare,
        .rkey = packet->rkey,
        .dma_length = packet->dma_length,
        .immediate = packet->immediate,
        .payload_length = packet->payload_length,
        .traits = packet->traits,
        .opcode = packet->opcode,
        .action = packet->action,
        .solicited = packet->solicited,
        .has_fields = packet->parsed == RF_PARSED_WHOLE,
        /* A program may rewrite a buffer in flight, so there the data oracle judges payloads. */
        .has_digest = packet->payload && !judge->exact,
    };
    if (request.has_digest)
        request.digest = libdeflate_crc32(0, packet->payload, packet->payload_length);
    if (packet->action == RF_ACTION_READ) {
        if (packet->dma_length)
            request.span = (packet->dma_length - 1) / (mtu ? mtu : RF_MAX_MTU) + 1;
        request.span_is_least = !request.has_fields || (!mtu && packet->dma_length > RF_MIN_MTU);
    }
    return request;
}

static void grow(struct rf_judge *judge, struct rf_history *history)
{
    uint32_t capacity = history->capacity ? 2 * history->capacity : FIRST_CAPACITY;
    struct rf_request *requests = judge->allocate(judge, capacity * sizeof *requests);
    if (history->count)
        memcpy(requests, history->requests, history->count * sizeof *requests);
    history->requests = requests;
    history->capacity = capacity;
}

void rf_history_insert(struct rf_judge *judge, struct rf_history *history, uint32_t index,
                       const struct rf_request *request)
{
    if (history->count == MAX_CAPACITY) {
        if (index < MAX_CAPACITY / 2)
            return;
        history->count = MAX_CAPACITY / 2;
        memcpy(history->requests, history->requests + history->count,
               history->count * sizeof *request);
        history->truncated = true;
        index -= history->count;
    } else if (history->count == history->capacity) {
        grow(judge, history);
    }
    struct rf_request *slot = &history->requests[index];
    memmove(slot + 1, slot, (history->count++ - index) * sizeof *slot);
    *slot = *request;
}

uint32_t rf_history_index(const struct rf_history *history, int64_t position)
{
    uint32_t low = 0;
    uint32_t high = history->count;
    /* Nearly every search is for the newest request, or beyond it. */
    if (high && history->requests[high - 1].position <= position)
        low = high - 1;
    while (low < high) {
        uint32_t middle = low + (high - low) / 2;
        if (rf_request_end(&history->requests[middle]) > position)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

struct rf_request *rf_history_find(const struct rf_history *history, int64_t position)
{
    uint32_t index = rf_history_index(history, position);
    if (index == history->count || history->requests[index].position > position)
        return NULL;
    return &history->requests[index];
}
