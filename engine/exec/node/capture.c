/* --pcap. The command writes the file's header, and each process appends whole records, so that
 * the file is complete even if they are killed. libpcap's buffered writer could not do that. */
#include "exec/node/node.h"

#include "wire/ip.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

#define INCOMPLETE "capture-incomplete"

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

static void record(struct roce_node *node, struct roce_packet *packet, bool seal)
{
    int file = node->files[ROCE_NODE_CAPTURE];
    uint8_t *data = roce_packet_data(packet);
    uint32_t length = roce_packet_length(packet);

    /* After half a record or a gap, further packets would only mislead. */
    if (file < 0 || node->services->has_failed(INCOMPLETE))
        return;
    if (seal)
        roce_packet_seal(packet);

    int error = append(file, data, length);

    if (!error)
        return;
    roce_complain(0, "--pcap: cannot write, so the capture ends here: %s", strerror(-error));
    node->services->fail_run(INCOMPLETE);
    close(file);
    node->files[ROCE_NODE_CAPTURE] = -1;
}

void roce_capture_sent(struct roce_node *node, struct roce_packet *packet)
{
    record(node, packet, true);
}

static bool sender_has_recorded(struct roce_node *node, struct roce_packet *packet)
{
    struct roce_cursor cursor = {roce_packet_data(packet), roce_packet_length(packet)};
    struct roce_headers headers;

    if (!roce_ip_decode(&cursor, &headers))
        return false;

    const struct roce_peer *peer = roce_peer_at(node, &headers.source);
    const struct roce_shm *shm = peer ? peer->shm : NULL;

    for (size_t slot = 1; shm && slot < ROCE_SLOTS; slot++)
        if (shm->slots[slot].source_port == headers.source_port &&
            shm->slots[slot].capture == node->capture)
            return true;
    return false;
}

void roce_capture_received(struct roce_node *node, struct roce_packet *packet, unsigned flags)
{
    if (node->files[ROCE_NODE_CAPTURE] >= 0 && !sender_has_recorded(node, packet))
        record(node, packet, flags & ROCE_RECEIVE_ICRC_CHECKED);
}
