/* The memory that the processes of one address share. Only the address's daemon hands it out, and
 * only to its own user.
 *
 * Each process has a slot, which is the top byte of its QP numbers and CM ids, so a packet tells
 * whom it is for. Slot 0 is the daemon's, and gets the requests that name a CM port, not an id.
 * A slot has a FIFO from each process that sends to it. These follow the struct in the file. */
#ifndef ROCE_EXEC_SHM_H
#define ROCE_EXEC_SHM_H

#include "exec/link/bell.h"
#include "exec/link/fifo.h"

enum {
    ROCE_SLOTS = 255, /* the next would hold the multicast QP number */
    /* A sender's number is its slot. Those of other addresses are guests, and get the rest. */
    ROCE_SENDERS = 1024,
    ROCE_QP_SLOT_SHIFT = 16,
    ROCE_CM_SLOT_SHIFT = 24,
    ROCE_PORTS = 1 << 16,
};

struct roce_slot {
    /* Odd while a process takes the slot's packets, and new for each such process. */
    _Alignas(ROCE_CACHE_LINE) _Atomic uint32_t generation;
    _Atomic uint32_t fifos_added;
    struct roce_bell bell;
    /* The port that the process sends from, and the capture that has what it sends. */
    _Atomic uint16_t source_port;
    _Atomic uint64_t capture;
    _Atomic uint64_t groups; /* roce_group_bit of each multicast group that it takes from FIFOs */
    /* Odd while the process sleeps, and new each time. No sender changes it, since one that was
     * killed before it had rung would then keep the others from ringing. */
    _Alignas(ROCE_CACHE_LINE) _Atomic uint32_t sleep;
};

struct roce_shm {
    _Atomic bool closed;
    uint64_t guid;
    enum roce_mtu mtu;
    uint32_t interface_index;
    _Atomic uint32_t newcomers; /* counts the daemons of other addresses that have started since */
    _Atomic uint32_t fifo_count;
    struct roce_slot slots[ROCE_SLOTS];
    _Atomic uint8_t ports[2][ROCE_PORTS]; /* the slot that has each TCP and UDP port of the CM */
    _Atomic bool listening[2][ROCE_PORTS];
    _Atomic uint32_t fifos[ROCE_SLOTS][ROCE_SENDERS]; /* places in the file, from 1; or 0 */
};

/* Maps the struct that a file holds, or gives NULL. The file stays the caller's. */
struct roce_shm *roce_shm_map(int file);
void roce_shm_unmap(struct roce_shm *shm);

/* Maps the FIFO from a sender to a slot, or gives NULL. If there is none yet, it makes one, which
 * only that sender may do. */
struct roce_fifo *roce_shm_map_fifo(struct roce_shm *shm, int file, size_t slot, size_t sender);
void roce_shm_unmap_fifo(struct roce_fifo *fifo);

/* Ends the slot's generation, and frees its ports and the memory of its packets. */
void roce_shm_vacate(struct roce_shm *shm, int file, size_t slot);

/* The slot that a packet is for. `mad` is NULL unless it holds a CM message. */
size_t roce_slot_for(const struct roce_headers *headers, const struct roce_mad *mad);

uint64_t roce_group_bit(const struct roce_gid *group);

#endif
