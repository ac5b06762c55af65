/* Writes packets, as they were sent, to a pcap file of raw IP. Its bytes are the same on any host
 * of one byte order, and it is complete after each packet. */
#include "sim/run.h"

#define NANOSECOND_PCAP_MAGIC 0xa1b23c4dU

enum {
    VERSION_MAJOR = 2,
    VERSION_MINOR = 4,
    SNAP_LENGTH = 262144,
    LINKTYPE_RAW = 101,
};

void rf_pcap_begin(FILE *file)
{
    const struct {
        uint32_t magic;
        uint16_t major;
        uint16_t minor;
        uint32_t reserved[2];
        uint32_t snap_length;
        uint32_t link_type;
    } header = {NANOSECOND_PCAP_MAGIC, VERSION_MAJOR, VERSION_MINOR, {0},
                SNAP_LENGTH,           LINKTYPE_RAW};

    fwrite(&header, sizeof(header), 1, file);
    rf_flush(file, "the capture");
}

void rf_pcap_write(FILE *file, uint64_t time, const uint8_t *packet, size_t length)
{
    const uint32_t record[] = {(uint32_t)(time / RF_SECOND), (uint32_t)(time % RF_SECOND),
                               (uint32_t)length, (uint32_t)length};

    fwrite(record, sizeof(record), 1, file);
    if (length)
        fwrite(packet, length, 1, file);
    rf_flush(file, "the capture");
}
