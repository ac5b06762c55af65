/* How a sender wakes a receiver that sleeps. A bell is a datagram socket, so that the receiver can
 * wait for it along with its other sockets, and a sender needs no descriptor for each peer. */
#ifndef ROCE_EXEC_BELL_H
#define ROCE_EXEC_BELL_H

#include <roce/types.h>

/* What it takes to ring one. The kernel drops a datagram that lacks the secret. */
struct roce_bell {
    uint32_t secret;
    char name[sizeof("\0abcde") - 1]; /* as the kernel picks it */
};

/* Returns a socket that the caller owns, or a negative errno. */
int roce_bell_open(struct roce_bell *bell);
/* Rings another bell through our own socket, and returns whether it could. Never waits. */
bool roce_bell_ring(int own, const struct roce_bell *bell);
void roce_bell_silence(int own);

#endif
