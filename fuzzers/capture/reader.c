#define _DEFAULT_SOURCE
#include "reader.h"

#include <errno.h>
#include <inttypes.h>
#include <pcap/pcap.h>
#include <string.h>

#define NS_PER_SECOND 1000000000U

enum {
    TYPE_IPV4 = 0x0800,
    TYPE_IPV6 = 0x86dd,
    TYPE_VLAN = 0x8100,
    TYPE_SERVICE_VLAN = 0x88a8,
    TYPE_OLD_SERVICE_VLAN = 0x9100,
    TYPE_ROCE_V1 = 0x8915,
    VLAN_BYTES = 4,
    UNTYPED = -1,
    LINK_COOKED_V2 = 276, /* DLT_LINUX_SLL2, which libpcap names only from 1.10 */
    GZIP_MAGIC = 0x1f8b,
};

static const struct link {
    int type;
    unsigned header_bytes;
    int ethertype_at;
} links[] = {
    {DLT_EN10MB, 14, 12},   {DLT_LINUX_SLL, 16, 14}, {LINK_COOKED_V2, 20, 0},
    {DLT_RAW, 0, UNTYPED},  {DLT_IPV4, 0, UNTYPED},  {DLT_IPV6, 0, UNTYPED},
    {DLT_NULL, 4, UNTYPED}, {DLT_LOOP, 4, UNTYPED},
};

static const struct link *find_link(int type)
{
    for (size_t i = 0; i < sizeof links / sizeof *links; i++)
        if (links[i].type == type)
            return &links[i];
    return NULL;
}

static bool is_vlan(unsigned type)
{
    return type == TYPE_VLAN || type == TYPE_SERVICE_VLAN || type == TYPE_OLD_SERVICE_VLAN;
}

/* Gives the frame's Ethertype and where its content starts; 0 if it ends before that. */
static unsigned skip_link_header(const struct link *link, const uint8_t *frame, size_t captured,
                                 size_t *offset)
{
    *offset = link->header_bytes;
    if (captured < *offset)
        return 0;
    if (link->ethertype_at == UNTYPED)
        return TYPE_IPV4; /* or IPv6: the parser reads the version */
    unsigned type = rf_big_endian(frame + link->ethertype_at, 2);
    while (is_vlan(type)) {
        *offset += VLAN_BYTES;
        if (captured < *offset)
            return 0;
        type = rf_big_endian(frame + *offset - 2, 2);
    }
    return type;
}

static bool read_frame(struct rf_capture *capture, const struct link *link,
                       const struct pcap_pkthdr *header, const uint8_t *frame,
                       struct rf_packet *packet)
{
    size_t length = header->len > header->caplen ? header->len : header->caplen;
    size_t offset;
    unsigned type = skip_link_header(link, frame, header->caplen, &offset);
    capture->roce_v1 += type == TYPE_ROCE_V1;
    capture->unreadable += !type && header->caplen < length;
    if (type != TYPE_IPV4 && type != TYPE_IPV6)
        return false;
    rf_packet_parse_captured(frame + offset, header->caplen - offset, length - offset, packet);
    capture->unreadable += packet->parsed == RF_PARSED_CUT_BEFORE_UDP;
    return packet->dest_port == capture->port;
}

static int read_frames(struct rf_capture *capture, pcap_t *pcap, const struct link *link,
                       rf_capture_visitor *visit, void *context)
{
    struct rf_captured captured = {0};
    struct pcap_pkthdr *header;
    const uint8_t *frame;
    int status;
    while ((status = pcap_next_ex(pcap, &header, &frame)) == 1) {
        captured.frame = ++capture->frames;
        if (!read_frame(capture, link, header, frame, &captured.packet))
            continue;
        uint64_t time = (uint64_t)header->ts.tv_sec * NS_PER_SECOND + header->ts.tv_usec;
        captured.time = time > captured.time ? time : captured.time;
        capture->packets++;
        visit(context, &captured);
    }
    if (status == PCAP_ERROR_BREAK)
        return 0;
    snprintf(capture->error, sizeof capture->error, "the file %s after frame %" PRIu64 " (%s)",
             feof(pcap_file(pcap)) ? "is cut off" : "cannot be read", capture->frames,
             pcap_geterr(pcap));
    return -EIO;
}

static const char *why_not_a_capture(FILE *file, const char *libpcap_error)
{
    uint8_t magic[2] = {0};
    if (fseek(file, 0, SEEK_SET) || !fread(magic, 1, sizeof magic, file))
        return "the file is empty";
    if (rf_big_endian(magic, sizeof magic) == GZIP_MAGIC)
        return "the file is compressed; unpack it with gunzip";
    return strstr(libpcap_error, "truncated") ? "the file is cut off in its header"
                                              : "not a pcap or pcapng file";
}

static pcap_t *open_capture(struct rf_capture *capture)
{
    char error[PCAP_ERRBUF_SIZE];
    FILE *file = fopen(capture->path, "rb");
    if (!file) {
        snprintf(capture->error, sizeof capture->error, "%s", strerror(errno));
        return NULL;
    }
    pcap_t *pcap =
        pcap_fopen_offline_with_tstamp_precision(file, PCAP_TSTAMP_PRECISION_NANO, error);
    if (!pcap) {
        snprintf(capture->error, sizeof capture->error, "%s (%s)", why_not_a_capture(file, error),
                 error);
        fclose(file);
    }
    return pcap;
}

int rf_capture_read(struct rf_capture *capture, rf_capture_visitor *visit, void *context)
{
    *capture = (struct rf_capture){.path = capture->path, .port = capture->port};
    pcap_t *pcap = open_capture(capture);
    if (!pcap)
        return -EINVAL;
    int type = pcap_datalink(pcap);
    const struct link *link = find_link(type);
    int result = -EINVAL;
    if (link) {
        result = read_frames(capture, pcap, link, visit, context);
    } else {
        const char *name = pcap_datalink_val_to_description(type);
        snprintf(capture->error, sizeof capture->error,
                 "link type %d (%s) is not Ethernet, Linux cooked or raw IP", type,
                 name ? name : "unknown");
    }
    pcap_close(pcap);
    return result;
}
