#include "capture.h"

#include <stdlib.h>
#include <string.h>

enum {
    FILE_HEADER_BYTES = 24,
    RECORD_HEADER_BYTES = 16,
    AT_CAPTURED_LENGTH = 8,
    ETHERNET_BYTES = 14,
    LINE_BYTES = 512,
};

static size_t read_file(const char *name, const char *suffix, void *bytes, size_t capacity)
{
    char path[sizeof CAPTURES + LINE_BYTES];
    snprintf(path, sizeof path, "%s/%s.%s", CAPTURES, name, suffix);
    FILE *file = fopen(path, "rb");
    assert_non_null(file);
    size_t length = fread(bytes, 1, capacity, file);
    fclose(file);
    assert_in_range(length, 1, capacity - 1);
    return length;
}

static unsigned node_of(const uint8_t *address)
{
    return address[RF_ADDRESS_BYTES - 1] - 1;
}

static bool was_requested(const struct capture *capture, uint32_t psn)
{
    for (size_t i = 0; i < capture->frame_count; i++) {
        const struct rf_packet *packet = &capture->frames[i].packet;
        int32_t offset = rf_serial_diff(psn, packet->psn);
        uint32_t asked = packet->action == RF_ACTION_READ ? packet->dma_length : 0;
        if (packet->traits & RF_IS_REQUEST &&
            (offset == 0 || (offset > 0 && (uint64_t)offset * CAPTURE_MTU < asked)))
            return true;
    }
    return false;
}

void capture_read_frames(struct capture *capture, const char *name)
{
    size_t size = read_file(name, "pcap", capture->file, sizeof capture->file);
    for (size_t at = FILE_HEADER_BYTES; at < size; capture->frame_count++) {
        assert_in_range(capture->frame_count, 0, MAX_FRAMES - 1);
        struct frame *frame = &capture->frames[capture->frame_count];
        const uint8_t *record = capture->file + at;
        size_t length = __builtin_bswap32(rf_big_endian(record + AT_CAPTURED_LENGTH, 4));
        assert_true(rf_packet_parse(record + RECORD_HEADER_BYTES + ETHERNET_BYTES,
                                    length - ETHERNET_BYTES, &frame->packet));
        frame->sender = node_of(frame->packet.source) ? RESPONDER : REQUESTER;
        frame->repeats = frame->sender == REQUESTER && was_requested(capture, frame->packet.psn);
        at += RECORD_HEADER_BYTES + length;
    }
}

/* The number after a label such as " qpn=", or 0. */
static uint64_t field(const char *line, const char *label)
{
    const char *at = strstr(line, label);
    return at ? strtoull(at + strlen(label), NULL, 0) : 0;
}

static void read_completion(struct party *party, const char *line)
{
    assert_in_range(party->completion_count, 0, MAX_COMPLETIONS - 1);
    party->completions[party->completion_count++] = (struct roce_wc){
        .wr_id = field(line, " wr_id="),
        .status = field(line, " status="),
        .opcode = field(line, " opcode="),
        .byte_len = field(line, " byte_len="),
        .wc_flags = field(line, " flags="),
        .imm_data = field(line, " imm="),
        .src_qp = field(line, " src_qp="),
    };
    const char *grh = strstr(line, " grh=");
    party->has_grh = grh;
    for (size_t i = 0; grh && i < ROCE_GRH_BYTES; i++) {
        const char *digits = grh + strlen(" grh=") + 2 * i;
        party->grh[i] = strtoul((char[]){digits[0], digits[1], '\0'}, NULL, 16);
    }
}

static void read_line(struct capture *capture, const char *line)
{
    struct party *party = &capture->parties[strstr(line, "responder") ? RESPONDER : REQUESTER];
    if (strstr(line, " wc: ")) {
        read_completion(party, line);
    } else if (strstr(line, " final state: ")) {
        party->final_state = strstr(line, "ERR") ? ROCE_QPS_ERR : ROCE_QPS_RTS;
    } else if (strstr(line, " qpn=")) {
        party->qp_num = field(line, " qpn=");
        party->regions[0] = (struct region){field(line, " rkey="), field(line, " buf=")};
    }
}

void capture_read_report(struct capture *capture, const char *name)
{
    char text[MAX_COMPLETIONS * LINE_BYTES] = {0};
    read_file(name, "txt", text, sizeof text);
    for (char *line = strtok(text, "\n"); line; line = strtok(NULL, "\n"))
        read_line(capture, line);
    capture->parties[RESPONDER].node = 1;
}

/* All of these requests are single packets. */
static void infer_success(struct capture *capture, const struct rf_packet *request)
{
    struct party *requester = &capture->parties[REQUESTER];
    struct party *responder = &capture->parties[RESPONDER];
    bool datagram = request->service == RF_SERVICE_UD;
    struct roce_wc *send = &requester->completions[requester->completion_count++];
    *send =
        (struct roce_wc){.wr_id = requester->completion_count, .byte_len = request->payload_length};
    if (request->action != RF_ACTION_SEND) {
        bool reads = request->action == RF_ACTION_READ;
        send->opcode = reads ? ROCE_WC_RDMA_READ : ROCE_WC_RDMA_WRITE;
        send->byte_len = request->dma_length;
        responder->regions[reads] = (struct region){request->rkey, request->address};
        return;
    }
    send->wc_flags = request->traits & RF_HAS_IMMEDIATE ? ROCE_WC_WITH_IMM : 0;
    responder->completions[responder->completion_count++] = (struct roce_wc){
        .wr_id = RECEIVE_WR_ID,
        .opcode = ROCE_WC_RECV,
        .byte_len = send->byte_len + (datagram ? ROCE_GRH_BYTES : 0),
        .wc_flags = send->wc_flags | ROCE_WC_GRH,
        .imm_data = request->immediate,
        .src_qp = request->source_qp,
    };
}

void capture_select_stream(struct capture *capture, unsigned requesting_node)
{
    size_t count = capture->frame_count;
    capture->frame_count = 0;
    for (unsigned role = 0; role < ROLES; role++)
        capture->parties[role] =
            (struct party){.node = role ^ requesting_node, .final_state = ROCE_QPS_RTS};
    for (size_t i = 0; i < count; i++) {
        struct rf_packet packet = capture->frames[i].packet;
        enum role sender = packet.traits & RF_IS_REQUEST ? REQUESTER : RESPONDER;
        if (packet.dest_qp == RF_GSI_QP)
            continue;
        capture->parties[node_of(packet.destination) ^ requesting_node].qp_num = packet.dest_qp;
        if (node_of(packet.source) != capture->parties[sender].node)
            continue;
        capture->frames[capture->frame_count++] = (struct frame){sender, false, packet};
        if (sender == REQUESTER)
            infer_success(capture, &packet);
    }
}

const struct rf_packet *capture_message(const struct capture *capture, size_t first, uint8_t *bytes,
                                        uint32_t *length)
{
    const struct frame *frame = &capture->frames[first];
    enum role sender = frame->sender;
    for (*length = 0;; frame++) {
        if (frame->sender != sender || frame->repeats)
            continue;
        memcpy(bytes + *length, frame->packet.payload, frame->packet.payload_length);
        *length += frame->packet.payload_length;
        if (frame->packet.traits & RF_ENDS)
            return &frame->packet;
    }
}
