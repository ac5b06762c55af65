#include "verbs/streams.h"
#include "verbs/checks.h"
#include "verbs/failures.h"

#include <string.h>
#include <sys/socket.h>

struct rf_vb_chunk {
    struct rf_vb_chunk *next;
    size_t length;
    size_t taken;
    uint8_t bytes[];
};

static void update(struct rf_vb_stream *stream)
{
    short events = POLLOUT;

    if (stream->first || stream->peer_done)
        events |= POLLIN;
    if (stream->peer_done)
        events |= stream->done ? POLLRDHUP | POLLHUP : POLLRDHUP;
    if (!stream->closed)
        rf_vb_file_set(&stream->file, events);
}

static ssize_t read_stream(struct rf_vb_file *file, void *bytes, size_t length, bool peek)
{
    struct rf_vb_stream *stream = (struct rf_vb_stream *)file;
    size_t done = 0;

    if (!stream->peer)
        return stream->for_datagrams ? -EAGAIN : -ENOTCONN;
    if (!stream->first)
        return stream->peer_done || !length ? 0 : -EAGAIN;
    for (struct rf_vb_chunk *chunk = stream->first; chunk && done < length; chunk = chunk->next) {
        size_t left = chunk->length - chunk->taken;
        size_t part = left < length - done ? left : length - done;

        memcpy((char *)bytes + done, chunk->bytes + chunk->taken, part);
        done += part;
        if (!peek && (chunk->taken += part) == chunk->length)
            stream->first = chunk->next;
    }
    if (!peek)
        update(stream);
    return (ssize_t)done;
}

static ssize_t write_stream(struct rf_vb_file *file, const void *bytes, size_t length)
{
    struct rf_vb_stream *stream = (struct rf_vb_stream *)file;
    struct rf_vb_stream *peer = stream->peer;
    struct rf_run *run = file->side->world->run;

    if (stream->for_datagrams && stream->family != AF_UNIX)
        rf_vb_unserved(file->side->world->running, "send on a UDP socket");
    if (!peer)
        return -ENOTCONN;
    if (stream->done || (peer->closed && (!stream->port || stream->was_reset)))
        return -EPIPE;
    /* TCP learns of a peer's close only by the reset that answers this. */
    if (peer->closed) {
        stream->was_reset = length;
        return (ssize_t)length;
    }
    if (!length)
        return 0;

    struct rf_vb_chunk *chunk = rf_scratch(run, sizeof(*chunk) + length);

    rf_count_bytes(run, length);
    chunk->length = length;
    memcpy(chunk->bytes, bytes, length);
    *(peer->first ? &peer->last->next : &peer->first) = chunk;
    peer->last = chunk;
    update(peer);
    rf_vb_note_activity(file->side);
    if (peer->file.side != file->side)
        rf_vb_note_arrival(peer->file.side);
    return (ssize_t)length;
}

size_t rf_vb_stream_waiting(const struct rf_vb_stream *stream)
{
    size_t sum = 0;

    for (const struct rf_vb_chunk *chunk = stream->first; chunk; chunk = chunk->next)
        sum += chunk->length - chunk->taken;
    return sum;
}

void rf_vb_stream_shut(struct rf_vb_stream *stream)
{
    stream->done = true;
    if (stream->peer) {
        rf_vb_note_teardown(stream->file.side->world);
        stream->peer->peer_done = true;
        update(stream->peer);
    }
}

/* A listener takes the connections along that nobody has accepted. */
static void close_stream(struct rf_vb_file *file)
{
    struct rf_vb_stream *stream = (struct rf_vb_stream *)file;

    for (; stream; stream = stream->backlog) {
        stream->closed = true;
        rf_vb_stream_shut(stream);
    }
}

static const struct rf_vb_file_type stream_type = {read_stream, write_stream, close_stream, NULL};

struct rf_vb_file *rf_vb_stream_create(struct rf_vb_side *side)
{
    struct rf_vb_stream *stream = rf_vb_file_create(side, &stream_type, sizeof(*stream), "stream");

    stream->family = AF_INET;
    return &stream->file;
}

void rf_vb_stream_join(struct rf_vb_file *one, struct rf_vb_file *other)
{
    ((struct rf_vb_stream *)one)->peer = (struct rf_vb_stream *)other;
    ((struct rf_vb_stream *)other)->peer = (struct rf_vb_stream *)one;
    one->events = other->events = POLLOUT;
    one->changes++;
}

struct rf_vb_stream *rf_vb_stream(const struct rf_vb_side *side, int fd, int *error)
{
    struct rf_vb_file *file = rf_vb_file(side, fd);

    *error = !file ? -EBADF : file->type != &stream_type ? -ENOTSOCK : 0;
    return *error ? NULL : (struct rf_vb_stream *)file;
}
