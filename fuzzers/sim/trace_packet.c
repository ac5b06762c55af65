/* A packet as one line of text. */
#include "sim/trace.h"

#include <roce/mad.h>
#include <roce/wire.h>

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
    switch (headers->opcode & ~ROCE_TRANSPORT_MASK) {
    case ROCE_OP_WRITE_FIRST:
    case ROCE_OP_WRITE_ONLY:
    case ROCE_OP_WRITE_ONLY_IMM:
    case ROCE_OP_READ_REQUEST:
    case ROCE_OP_FLUSH:
    case ROCE_OP_ATOMIC_WRITE:
        fprintf(file, " va=%#" PRIx64 " rkey=%#x dmalen=%u", headers->address, headers->rkey,
                headers->dma_length);
        break;
    case ROCE_OP_COMPARE_SWAP:
    case ROCE_OP_FETCH_ADD:
        fprintf(file, " va=%#" PRIx64 " rkey=%#x", headers->address, headers->rkey);
        break;
    case ROCE_OP_SEND_LAST_INV:
    case ROCE_OP_SEND_ONLY_INV:
        fprintf(file, " invalidate=%#x", headers->immediate);
        break;
    case ROCE_OP_ACK:
    case ROCE_OP_ATOMIC_ACK:
        print_syndrome(file, headers);
        break;
    default:
        break;
    }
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
    if (name)
        print_extensions(file, &headers);
    if (headers.dest_qp == ROCE_GSI_QPN)
        print_mad(file, packet + payload, headers.payload_length);
}
