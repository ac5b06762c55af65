/* A packet as one line of text. */
#include "sim/trace.h"

#include <internal/opcodes.h>
#include <roce/mad.h>

#include <arpa/inet.h>
#include <inttypes.h>

void rf_trace_gid(FILE *file, const struct roce_gid *gid)
{
    char text[INET6_ADDRSTRLEN];

    if (roce_gid_is_ipv4(gid))
        inet_ntop(AF_INET, gid->raw + sizeof(gid->raw) - sizeof(in_addr_t), text, sizeof(text));
    else
        inet_ntop(AF_INET6, gid->raw, text, sizeof(text));
    fputs(text, file);
}

static void print_syndrome(FILE *file, const struct roce_headers *headers)
{
    static const char *const naks[] = {"sequence", "invalid-request", "access", "operation"};
    unsigned kind = headers->syndrome & ROCE_SYNDROME_KIND_MASK;
    unsigned value = headers->syndrome & ROCE_SYNDROME_VALUE_MASK;

    if (kind == ROCE_SYNDROME_RNR)
        fprintf(file, " nak=rnr delay=%u", value);
    else if (kind == ROCE_SYNDROME_NAK && value < sizeof(naks) / sizeof(*naks))
        fprintf(file, " nak=%s", naks[value]);
    else if (kind != ROCE_SYNDROME_ACK)
        fprintf(file, " syndrome=%#x", headers->syndrome);
    fprintf(file, " msn=%u", headers->msn);
}

static void print_extensions(FILE *file, const struct roce_headers *headers)
{
    uint32_t traits = roce_opcode_traits(headers->opcode);

    if (traits & (ROCE_HAS_RETH | ROCE_HAS_ATOMIC_ETH))
        fprintf(file, " va=%#" PRIx64 " rkey=%#x", headers->address, headers->rkey);
    if (traits & ROCE_HAS_RETH)
        fprintf(file, " dmalen=%u", headers->dma_length);
    if (traits & ROCE_HAS_IETH)
        fprintf(file, " invalidate=%#x", headers->immediate);
    if (traits & ROCE_HAS_AETH && !(traits & ROCE_HAS_PAYLOAD))
        print_syndrome(file, headers);
}

static void print_mad(FILE *file, const uint8_t *payload, size_t length)
{
    struct roce_mad mad;

    if (roce_mad_decode(payload, length, &mad))
        return;
    fprintf(file, " cm=%s local=%#x remote=%#x", roce_mad_name(mad.kind), mad.local_comm_id,
            mad.remote_comm_id);
    if (mad.status)
        fprintf(file, " status=%u", mad.status);
}

void rf_trace_packet(FILE *file, const char *kind, const uint8_t *packet, size_t length)
{
    struct roce_headers headers;
    size_t payload;

    fprintf(file, "%s ", kind);
    if (!length || roce_wire_decode(packet, length, &headers, &payload)) {
        fprintf(file, "malformed bytes=%zu", length);
        return;
    }

    const char *name = roce_wire_opcode_name(headers.opcode);

    rf_trace_gid(file, &headers.source);
    fputs(" > ", file);
    rf_trace_gid(file, &headers.destination);
    if (name)
        fprintf(file, " %s", name);
    else
        fprintf(file, " OPCODE_0x%02x", headers.opcode);
    fprintf(file, " qp=0x%x psn=0x%x len=%u", headers.dest_qp, headers.psn, headers.payload_length);
    print_extensions(file, &headers);
    if (headers.dest_qp == ROCE_GSI_QPN)
        print_mad(file, packet + payload, headers.payload_length);
}
