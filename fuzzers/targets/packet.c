/* fuzz_packet: the input is one IP packet, for the packet and CM message parsers. It is parsed as
 * it is, and again with its lengths and checksums put right, which random bytes rarely are. What
 * parses must come out of its encoder unchanged in meaning, and is then given to a device.
 * The oracles' own parser must accept just the same packets. */
#include "oracles/model/intact.h"
#include "sim/ip.h"
#include "targets/harness.h"

#include <roce/mad.h>
#include <roce/wire.h>

#include <stdlib.h>
#include <string.h>

RF_CHECK(packet_round_trip, "packet-changed-by-round-trip")
RF_CHECK(payload_outside, "payload-outside-packet")
RF_CHECK(parsers_disagree, "packet-parsers-disagree")
RF_CHECK(mad_round_trip, "cm-message-changed-by-round-trip")

enum {
    MAX_PACKET_BYTES = 4096 + 256
};

static uint8_t *allocate_exactly(size_t length)
{
    uint8_t *bytes = malloc(length);

    if (!bytes)
        rf_fatal("out of memory");
    return bytes;
}

static void parse_mad(const uint8_t *bytes, size_t length)
{
    uint8_t first[ROCE_MAD_BYTES];
    uint8_t second[ROCE_MAD_BYTES];
    enum roce_cm_port_space port_space;
    struct roce_cm_address source;
    struct roce_cm_address destination;
    struct roce_mad mad;

    if (roce_mad_decode(bytes, length, &mad))
        return;
    if (!roce_mad_get_addresses(&mad, &port_space, &source, &destination))
        roce_mad_set_addresses(&mad, port_space, &source, &destination);
    roce_mad_encode(&mad, first);
    if (roce_mad_decode(first, sizeof(first), &mad))
        rf_check_mad_round_trip(NULL, "kind=%#x no longer parses", mad.kind);
    roce_mad_encode(&mad, second);
    if (memcmp(first, second, sizeof(first)) != 0)
        rf_check_mad_round_trip(NULL, "kind=%#x", mad.kind);
}

static uint8_t *encode(const struct roce_headers *headers, const uint8_t *payload)
{
    size_t length = roce_wire_length(headers);
    uint8_t *packet = allocate_exactly(length);

    memcpy(packet + roce_wire_encode(headers, packet), payload, headers->payload_length);
    roce_wire_seal(packet, length);
    return packet;
}

static void check_round_trip(const struct roce_headers *headers, const uint8_t *payload)
{
    size_t length = roce_wire_length(headers);
    uint8_t *first = encode(headers, payload);
    struct roce_headers again;
    size_t offset;

    if (roce_wire_decode(first, length, &again, &offset) || roce_wire_length(&again) != length)
        rf_check_packet_round_trip(NULL, "opcode=%#x no longer parses", headers->opcode);

    uint8_t *second = encode(&again, first + offset);

    if (memcmp(first, second, length) != 0)
        rf_check_packet_round_trip(NULL, "opcode=%#x length=%zu", headers->opcode, length);
    free(first);
    free(second);
}

static bool parse(const uint8_t *packet, size_t length)
{
    struct roce_headers headers;
    size_t offset;

    if (roce_wire_decode(packet, length, &headers, &offset))
        return false;
    if (offset > length || (size_t)headers.payload_length + ROCE_ICRC_BYTES > length - offset)
        rf_check_payload_outside(NULL, "offset=%zu payload=%u length=%zu", offset,
                                 headers.payload_length, length);
    check_round_trip(&headers, packet + offset);

    const char *misread = rf_model_misread_field(packet, length, &headers);

    if (misread)
        rf_check_parsers_disagree(NULL, "they differ in `%s`", misread);
    parse_mad(packet + offset, headers.payload_length);
    return true;
}

static void repair(uint8_t *packet, size_t length)
{
    rf_ip_fix_lengths(packet, length);
    rf_ip_fix_checksum(packet, length);
    roce_wire_seal(packet, length);
}

static void deliver(const uint8_t *packet, size_t length)
{
    struct rf_run *run = rf_harness_begin();

    rf_sim_start(run);
    rf_link_inject_at(run, 0, packet, length);
    rf_sim_settle(run);
    rf_harness_end(run);
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    (void)argc;
    (void)argv;
    rf_harness_init(rf_target_name, "raw", MAX_PACKET_BYTES);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!size || size > MAX_PACKET_BYTES) {
        rf_harness_pass_over(size ? "it is longer than any RoCE packet" : NULL);
        return 0;
    }
    parse(data, size);
    parse_mad(data, size);

    uint8_t *repaired = memcpy(allocate_exactly(size), data, size);

    repair(repaired, size);

    bool accepted = parse(repaired, size);

    if (accepted != rf_model_bytes_are_intact(repaired, size))
        rf_check_parsers_disagree(NULL, "the engine %s it", accepted ? "accepts" : "refuses");
    if (accepted)
        deliver(repaired, size);
    free(repaired);
    return 0;
}
