#include "exec/link/shm.h"

#include <fcntl.h>
#include <sys/mman.h>

enum {
    LARGEST_PAGE = 64 << 10,
    GROUP_BITS = 64,
};

static void *map(int file, size_t size, off_t offset)
{
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, offset);

    return memory == MAP_FAILED ? NULL : memory;
}

struct roce_shm *roce_shm_map(int file)
{
    return map(file, sizeof(struct roce_shm), 0);
}

void roce_shm_unmap(struct roce_shm *shm)
{
    if (shm)
        munmap(shm, sizeof(*shm));
}

static off_t in_pages(size_t size)
{
    return (off_t)((size + LARGEST_PAGE - 1) / LARGEST_PAGE * LARGEST_PAGE);
}

static off_t fifo_offset(uint32_t place)
{
    return in_pages(sizeof(struct roce_shm)) + (place - 1) * in_pages(sizeof(struct roce_fifo));
}

struct roce_fifo *roce_shm_map_fifo(struct roce_shm *shm, int file, size_t slot, size_t sender)
{
    uint32_t place = shm->fifos[slot][sender];

    if (!place) {
        place = ++shm->fifo_count;
        /* Unlike ftruncate, this cannot undo what another sender has added meanwhile. */
        if (fallocate(file, 0, fifo_offset(place) + (off_t)sizeof(struct roce_fifo) - 1, 1))
            return NULL;
        shm->fifos[slot][sender] = place;
    }
    return map(file, sizeof(struct roce_fifo), fifo_offset(place));
}

void roce_shm_unmap_fifo(struct roce_fifo *fifo)
{
    if (fifo)
        munmap(fifo, sizeof(*fifo));
}

void roce_shm_vacate(struct roce_shm *shm, int file, size_t slot)
{
    shm->slots[slot].generation = (shm->slots[slot].generation | 1) + 1;
    shm->slots[slot].groups = 0;
    for (size_t space = 0; space < 2; space++)
        for (size_t port = 0; port < ROCE_PORTS; port++)
            if (shm->ports[space][port] == slot) {
                shm->listening[space][port] = false;
                shm->ports[space][port] = 0;
            }
    /* The counters stay, since a sender may be in the middle of a packet. */
    for (size_t sender = 0; sender < ROCE_SENDERS; sender++)
        if (shm->fifos[slot][sender])
            fallocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                      fifo_offset(shm->fifos[slot][sender]), ROCE_FIFO_BYTES);
}

size_t roce_slot_for(const struct roce_headers *headers, const struct roce_mad *mad)
{
    size_t slot = headers->dest_qp >> ROCE_QP_SLOT_SHIFT;

    if (mad && mad->kind == ROCE_MAD_SIDR_REP)
        slot = mad->local_comm_id >> ROCE_CM_SLOT_SHIFT;
    else if (mad && mad->kind != ROCE_MAD_REQ && mad->kind != ROCE_MAD_SIDR_REQ)
        slot = mad->remote_comm_id >> ROCE_CM_SLOT_SHIFT;
    return slot < ROCE_SLOTS ? slot : 0;
}

uint64_t roce_group_bit(const struct roce_gid *group)
{
    return UINT64_C(1) << group->raw[sizeof(group->raw) - 1] % GROUP_BITS;
}
