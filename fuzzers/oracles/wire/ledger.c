#include "ledger.h"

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

static void grow(struct rf_judge *judge, struct rf_ledger *ledger)
{
    uint32_t capacity = ledger->capacity ? 2 * ledger->capacity : FIRST_CAPACITY;
    struct rf_request *requests = judge->allocate(judge, capacity * sizeof *requests);
    if (ledger->count)
        memcpy(requests, ledger->requests, ledger->count * sizeof *requests);
    ledger->requests = requests;
    ledger->capacity = capacity;
}

void rf_ledger_insert(struct rf_judge *judge, struct rf_ledger *ledger, uint32_t index,
                      const struct rf_request *request)
{
    if (ledger->count == MAX_CAPACITY) {
        if (index < MAX_CAPACITY / 2)
            return;
        ledger->count = MAX_CAPACITY / 2;
        memcpy(ledger->requests, ledger->requests + ledger->count, ledger->count * sizeof *request);
        ledger->forgot = true;
        index -= ledger->count;
    } else if (ledger->count == ledger->capacity) {
        grow(judge, ledger);
    }
    struct rf_request *slot = &ledger->requests[index];
    memmove(slot + 1, slot, (ledger->count++ - index) * sizeof *slot);
    *slot = *request;
}

uint32_t rf_ledger_index(const struct rf_ledger *ledger, int64_t position)
{
    uint32_t low = 0;
    uint32_t high = ledger->count;
    /* Nearly every search is for the newest request, or beyond it. */
    if (high && ledger->requests[high - 1].position <= position)
        low = high - 1;
    while (low < high) {
        uint32_t middle = low + (high - low) / 2;
        if (rf_request_end(&ledger->requests[middle]) > position)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

struct rf_request *rf_ledger_find(const struct rf_ledger *ledger, int64_t position)
{
    uint32_t index = rf_ledger_index(ledger, position);
    if (index == ledger->count || ledger->requests[index].position > position)
        return NULL;
    return &ledger->requests[index];
}
