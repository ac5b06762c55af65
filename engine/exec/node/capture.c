/* --pcap. The command writes the file's header, and each process appends whole records, so that
 * the file is complete even if they are killed. libpcap's buffered writer could not do that. */
#include "exec/node/node.h"

#include "base/bytes.h"
#include "wire/ip.h"

#include <errno.h>
#include <fcntl.h>
#include <internal/opcodes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

#define INCOMPLETE "capture-incomplete"

enum {
    DESTINATION_PORT_AT = 2, /* in the UDP header */
};

struct record_header {
    uint32_t seconds;
    uint32_t microseconds;
    uint32_t captured_length;
    uint32_t length;
};

int roce_capture_open(struct roce_node *node)
{
    const char *path = getenv("ROCEFUZZ_EXEC_PCAP");
    struct stat file;

    if (!path)
        return 0;
    node->files[ROCE_NODE_CAPTURE] = open(path, O_WRONLY | O_APPEND | O_CLOEXEC);
    if (node->files[ROCE_NODE_CAPTURE] < 0 || fstat(node->files[ROCE_NODE_CAPTURE], &file)) {
        int error = roce_complain(-errno, "--pcap %s: %m", path);

        node->services->fail_run(INCOMPLETE);
        return error;
    }
    node->capture = (uint64_t)file.st_dev << 32 ^ file.st_ino;
    return 0;
}

/* The ICRC covers the port. It changes with it, so that a wrong one stays wrong. */
static void set_port(uint8_t *packet, size_t length, uint16_t port)
{
    size_t udp = roce_ip_version(packet) == 4 ? ROCE_IPV4_BYTES : ROCE_IPV6_BYTES;
    uint32_t before = roce_wire_icrc(packet, length);

    roce_store16(packet + udp + DESTINATION_PORT_AT, port);

    uint32_t change = before ^ roce_wire_icrc(packet, length);
    uint8_t *icrc = packet + length - ROCE_ICRC_BYTES;

    if (change)
        roce_store32(icrc, roce_load32(icrc) ^ __builtin_bswap32(change));
}

/* Fails with a negative errno. The kernel gives no cause for a short write, which is most often
 * for want of space. */
static int append(int file, uint8_t *packet, uint32_t length)
{
    struct timespec now;

    clock_gettime(CLOCK_REALTIME, &now);

    struct record_header header = {now.tv_sec, now.tv_nsec / ROCE_MICROSECONDS, length, length};
    struct iovec parts[] = {{&header, sizeof(header)}, {packet, length}};
    ssize_t written = TEMP_FAILURE_RETRY(writev(file, parts, ROCE_COUNT_OF(parts)));

    if (written < 0)
        return -errno;
    return (size_t)written == sizeof(header) + length ? 0 : -ENOSPC;
}

void roce_capture_sent(struct roce_node *node, struct roce_packet *packet)
{
    int file = node->files[ROCE_NODE_CAPTURE];
    uint8_t *data = roce_packet_data(packet);
    uint32_t length = roce_packet_length(packet);

    /* After half a record or a gap, further packets would only mislead. */
    if (file < 0 || node->services->has_failed(INCOMPLETE))
        return;
    /* Nobody knows a private port, so the capture shows the one that a namespace would have. */
    if (node->settings.port_is_private)
        set_port(data, length, ROCE_UDP_PORT);

    int error = append(file, data, length);

    if (node->settings.port_is_private)
        set_port(data, length, node->settings.port);
    if (!error)
        return;
    roce_complain(0, "--pcap: cannot write, so the capture ends here: %s", strerror(-error));
    node->services->fail_run(INCOMPLETE);
    close(file);
    node->files[ROCE_NODE_CAPTURE] = -1;
}

static bool sender_has_recorded(struct roce_node *node, struct roce_packet *packet)
{
    struct roce_cursor cursor = {roce_packet_data(packet), roce_packet_length(packet)};
    struct roce_headers headers;

    if (!roce_ip_decode(&cursor, &headers))
        return false;

    const struct roce_shm *shm = roce_peer_shm(node, &headers.source);

    for (size_t slot = 1; shm && slot < ROCE_SLOTS; slot++)
        if (shm->slots[slot].source_port == headers.source_port &&
            shm->slots[slot].capture == node->capture)
            return true;
    return false;
}

void roce_capture_received(struct roce_node *node, struct roce_packet *packet)
{
    if (node->files[ROCE_NODE_CAPTURE] >= 0 && !sender_has_recorded(node, packet))
        roce_capture_sent(node, packet);
}
