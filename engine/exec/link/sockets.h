/* Whole IP packets, which the engine wants, through ordinary UDP sockets. */
#ifndef ROCE_EXEC_SOCKETS_H
#define ROCE_EXEC_SOCKETS_H

#include <roce/engine.h>
#include <roce/mad.h>
#include <roce/wire.h>

#include <netinet/in.h>
#include <sys/socket.h>

enum {
    ROCE_BATCH = 32,           /* packets in one system call */
    ROCE_PACKET_ROOM = 4352,   /* for the largest packet */
    ROCE_CM_PACKET_ROOM = 328, /* IPv6, UDP, BTH, DETH, the message and the ICRC */
};

struct roce_endpoint {
    union {
        struct sockaddr any;
        struct sockaddr_in ipv4;
        struct sockaddr_in6 ipv6;
    };
    socklen_t length;
};

struct roce_endpoint roce_endpoint(const struct roce_gid *address, uint16_t port);
/* Gives the address of an IPv4 or IPv6 socket address, and returns its port. */
uint16_t roce_endpoint_split(const struct sockaddr *endpoint, struct roce_gid *address);
/* Writes the usual text into INET6_ADDRSTRLEN bytes, and returns them. */
const char *roce_address_text(const struct roce_gid *address, char *text);

/* Returns a bound socket that the caller owns, or a negative errno. `sharing` is SO_REUSEPORT,
 * SO_REUSEADDR or 0. It sends IPv4 with DF and ID 0, which the ICRC depends on. */
int roce_socket_open(const struct roce_gid *address, uint16_t port, int sharing);
/* Asks for a receive buffer, and returns the bytes that the kernel gave. */
int roce_socket_set_buffer(int fd, int bytes);

/* Sends up to ROCE_BATCH packets, which stay the caller's, and returns how many are done with:
 * fewer only if the socket is full. One that the network refuses is lost. */
size_t roce_socket_send(int fd, struct roce_packet *const *packets, size_t count);

/* Takes up to ROCE_BATCH datagrams from a socket that is bound to this address and port, and
 * returns how many. Each becomes a packet that the caller owns, or NULL if it is too large, comes
 * from loopback, or memory is short; with it comes what roce_device_receive should get as flags.
 * One thread at a time. */
size_t roce_socket_receive(int fd, const struct roce_gid *address, uint16_t port,
                           struct roce_engine *engine, struct roce_packet **packets,
                           unsigned *flags);

/* A packet that the caller owns, or NULL. */
struct roce_packet *roce_packet_from(struct roce_engine *engine, const void *bytes, size_t length);
struct roce_packet *roce_packet_copy(struct roce_engine *engine, struct roce_packet *packet);

/* Gives a packet its ICRC. Shared memory cannot damage one, so a process leaves that until the
 * packet goes anywhere else. */
void roce_packet_seal(struct roce_packet *packet);

/* Whether these bytes are a well-formed packet with a CM message. */
bool roce_cm_packet_decode(const uint8_t *packet, size_t length, struct roce_headers *headers,
                           struct roce_mad *mad);

#endif
