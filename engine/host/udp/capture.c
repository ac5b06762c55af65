/* --pcap. The command writes the file's header, and each process appends whole records, so that
 * the file is complete even if they are killed. libpcap's buffered writer could not do that. */
#include "host/udp/node.h"

#include "wire/ip.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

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
    if (node->files[ROCE_NODE_CAPTURE] < 0 || fstat(node->files[ROCE_NODE_CAPTURE], &file))
        return roce_complain(-errno, "--pcap %s: %m", path);
    node->capture = (uint64_t)file.st_dev << 32 ^ file.st_ino;
    return 0;
}

void roce_capture_sent(struct roce_node *node, struct roce_packet *packet)
{
    int *file = &node->files[ROCE_NODE_CAPTURE];
    struct timespec now;

    if (*file < 0)
        return;
    clock_gettime(CLOCK_REALTIME, &now);

    uint32_t length = roce_packet_length(packet);
    struct record_header header = {now.tv_sec, now.tv_nsec / ROCE_MICROSECONDS, length, length};
    struct iovec parts[] = {{&header, sizeof(header)}, {roce_packet_data(packet), length}};

    if (writev(*file, parts, ROCE_COUNT_OF(parts)) != (ssize_t)(sizeof(header) + length)) {
        roce_complain(0, "--pcap: cannot write, so the capture ends here");
        close(*file);
        *file = -1;
    }
}

static bool sender_has_recorded(struct roce_node *node, struct roce_packet *packet)
{
    struct roce_cursor cursor = {roce_packet_data(packet), roce_packet_length(packet)};
    struct roce_headers headers;

    if (!roce_ip_decode(&cursor, &headers))
        return false;

    const struct roce_board *board = roce_peer_board(node, &headers.source);

    for (size_t slot = 1; board && slot < ROCE_SLOTS; slot++)
        if (board->slots[slot].source_port == headers.source_port &&
            board->slots[slot].capture == node->capture)
            return true;
    return false;
}

void roce_capture_received(struct roce_node *node, struct roce_packet *packet)
{
    if (node->files[ROCE_NODE_CAPTURE] >= 0 && !sender_has_recorded(node, packet))
        roce_capture_sent(node, packet);
}
