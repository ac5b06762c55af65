#include "exec/link/sockets.h"

#include "exec/link/ip_id.h"
#include "exec/link/settings.h"
#include "wire/ip.h"

#include <arpa/inet.h>
#include <errno.h>
#include <netinet/udp.h>
#include <stdalign.h>
#include <unistd.h>

/* One datagram's arguments for sendmmsg or recvmmsg. */
struct envelope {
    struct roce_endpoint peer;
    struct iovec data;
    alignas(struct cmsghdr) uint8_t control[2 * CMSG_SPACE(sizeof(int))];
};

struct roce_endpoint roce_endpoint(const struct roce_gid *address, uint16_t port)
{
    struct roce_endpoint endpoint;

    memset(&endpoint, 0, sizeof(endpoint));
    if (roce_gid_is_ipv4(address)) {
        endpoint.ipv4.sin_family = AF_INET;
        endpoint.ipv4.sin_port = htons(port);
        memcpy(&endpoint.ipv4.sin_addr, address->raw + ROCE_GID_IPV4_OFFSET, sizeof(in_addr_t));
        endpoint.length = sizeof(endpoint.ipv4);
    } else {
        endpoint.ipv6.sin6_family = AF_INET6;
        endpoint.ipv6.sin6_port = htons(port);
        memcpy(&endpoint.ipv6.sin6_addr, address->raw, sizeof(address->raw));
        endpoint.length = sizeof(endpoint.ipv6);
    }
    return endpoint;
}

uint16_t roce_endpoint_split(const struct sockaddr *endpoint, struct roce_gid *address)
{
    const struct sockaddr_in *ipv4 = (const void *)endpoint;
    const struct sockaddr_in6 *ipv6 = (const void *)endpoint;

    if (endpoint->sa_family == AF_INET)
        *address = roce_gid_from_ipv4(ntohl(ipv4->sin_addr.s_addr));
    else
        memcpy(address->raw, &ipv6->sin6_addr, sizeof(address->raw));
    return ntohs(ipv4->sin_port);
}

const char *roce_address_text(const struct roce_gid *address, char *text)
{
    if (roce_gid_is_ipv4(address))
        return inet_ntop(AF_INET, address->raw + ROCE_GID_IPV4_OFFSET, text, INET6_ADDRSTRLEN);
    return inet_ntop(AF_INET6, address->raw, text, INET6_ADDRSTRLEN);
}

static int set_option(int fd, int level, int name, int value)
{
    return setsockopt(fd, level, name, &value, sizeof(value));
}

static bool configure(int fd, const struct roce_endpoint *local)
{
    if (local->any.sa_family == AF_INET) {
        (void)set_option(fd, IPPROTO_IP, IP_MULTICAST_ALL, 0);
        return !set_option(fd, IPPROTO_IP, IP_MTU_DISCOVER, IP_PMTUDISC_DO) &&
               !set_option(fd, IPPROTO_IP, IP_RECVTOS, 1) &&
               !set_option(fd, IPPROTO_IP, IP_RECVTTL, 1);
    }
    /* RoCE leaves the UDP checksum at 0, on IPv6 too. */
    return !set_option(fd, IPPROTO_UDP, UDP_NO_CHECK6_RX, 1) &&
           !set_option(fd, IPPROTO_IPV6, IPV6_DONTFRAG, 1) &&
           !set_option(fd, IPPROTO_IPV6, IPV6_RECVTCLASS, 1) &&
           !set_option(fd, IPPROTO_IPV6, IPV6_RECVHOPLIMIT, 1);
}

int roce_socket_open(const struct roce_gid *address, uint16_t port, int sharing)
{
    struct roce_endpoint local = roce_endpoint(address, port);
    int fd = socket(local.any.sa_family, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

    if (fd < 0)
        return -errno;
    if (configure(fd, &local) && (!sharing || !set_option(fd, SOL_SOCKET, sharing, 1)) &&
        !bind(fd, &local.any, local.length))
        return fd;

    int error = -errno;

    close(fd);
    return error;
}

int roce_socket_set_buffer(int fd, int bytes)
{
    socklen_t size = sizeof(bytes);

    /* The kernel doubles what it is asked for. */
    (void)set_option(fd, SOL_SOCKET, SO_RCVBUF, bytes / 2);
    return getsockopt(fd, SOL_SOCKET, SO_RCVBUF, &bytes, &size) ? 0 : bytes;
}

static void put_control(uint8_t *at, int level, int type, int value)
{
    struct cmsghdr *header = (void *)at;

    *header = (struct cmsghdr){
        .cmsg_len = CMSG_LEN(sizeof(value)), .cmsg_level = level, .cmsg_type = type};
    memcpy(CMSG_DATA(header), &value, sizeof(value));
}

static struct msghdr message_of(struct envelope *envelope)
{
    return (struct msghdr){
        .msg_name = &envelope->peer.any,
        .msg_namelen = envelope->peer.length,
        .msg_iov = &envelope->data,
        .msg_iovlen = 1,
        .msg_control = envelope->control,
        .msg_controllen = sizeof(envelope->control),
    };
}

static void address_envelope(struct roce_packet *packet, struct envelope *envelope)
{
    struct roce_cursor cursor = {roce_packet_data(packet), roce_packet_length(packet)};
    struct roce_headers headers = {0};
    uint8_t *second = envelope->control + CMSG_SPACE(sizeof(int));

    /* The kernel refuses the empty address that a failure leaves. */
    if (!roce_ip_decode(&cursor, &headers))
        headers = (struct roce_headers){0};
    *envelope = (struct envelope){.peer = roce_endpoint(&headers.destination, headers.dest_port),
                                  .data = {(void *)cursor.at, cursor.left}};
    if (roce_gid_is_ipv4(&headers.destination)) {
        put_control(envelope->control, IPPROTO_IP, IP_TOS, headers.traffic_class);
        put_control(second, IPPROTO_IP, IP_TTL, headers.hop_limit);
    } else {
        put_control(envelope->control, IPPROTO_IPV6, IPV6_TCLASS, headers.traffic_class);
        put_control(second, IPPROTO_IPV6, IPV6_HOPLIMIT, headers.hop_limit);
    }
}

size_t roce_socket_send(int fd, struct roce_packet *const *packets, size_t count)
{
    struct envelope envelopes[ROCE_BATCH];
    struct mmsghdr messages[ROCE_BATCH];
    size_t done = 0;

    for (size_t i = 0; i < count; i++) {
        address_envelope(packets[i], &envelopes[i]);
        messages[i] = (struct mmsghdr){.msg_hdr = message_of(&envelopes[i])};
    }
    while (done < count) {
        int sent = sendmmsg(fd, messages + done, count - done, 0);

        if (sent < 0 && errno == EAGAIN)
            break;
        done += sent > 0 ? sent : 1;
    }
    return done;
}

static void read_controls(struct msghdr *message, struct roce_headers *headers)
{
    for (struct cmsghdr *at = CMSG_FIRSTHDR(message); at; at = CMSG_NXTHDR(message, at)) {
        int value = *CMSG_DATA(at);

        if (at->cmsg_len == CMSG_LEN(sizeof(value)))
            memcpy(&value, CMSG_DATA(at), sizeof(value));
        if (at->cmsg_type == (at->cmsg_level == IPPROTO_IP ? IP_TOS : IPV6_TCLASS))
            headers->traffic_class = value;
        else
            headers->hop_limit = value;
    }
}

static struct roce_packet *rebuild(struct mmsghdr *message, struct roce_headers *headers,
                                   struct roce_engine *engine)
{
    struct roce_packet *packet;

    headers->source_port = roce_endpoint_split(message->msg_hdr.msg_name, &headers->source);
    read_controls(&message->msg_hdr, headers);

    size_t length = roce_ip_header_length(headers) + ROCE_UDP_BYTES + message->msg_len;

    /* Anyone on this host can send from loopback, and would pass for a private device. */
    if ((message->msg_hdr.msg_flags & MSG_TRUNC) || roce_is_loopback(&headers->source) ||
        roce_packet_create(engine, length, &packet))
        return NULL;
    memcpy(roce_ip_encode(headers, roce_packet_data(packet), length),
           message->msg_hdr.msg_iov->iov_base, message->msg_len);
    return packet;
}

size_t roce_socket_receive(int fd, const struct roce_gid *address, uint16_t port,
                           struct roce_engine *engine, struct roce_packet **packets,
                           unsigned *flags)
{
    static uint8_t buffers[ROCE_BATCH][ROCE_PACKET_ROOM];
    static struct envelope envelopes[ROCE_BATCH];
    static struct mmsghdr messages[ROCE_BATCH];
    static int used = ROCE_BATCH;

    for (int i = 0; i < used; i++) {
        envelopes[i].peer.length = sizeof(envelopes[i].peer.ipv6);
        envelopes[i].data = (struct iovec){buffers[i], sizeof(buffers[i])};
        messages[i].msg_hdr = message_of(&envelopes[i]);
    }
    used = recvmmsg(fd, messages, ROCE_BATCH, MSG_DONTWAIT, NULL);
    for (int i = 0; i < used; i++) {
        struct roce_headers headers = {.destination = *address, .dest_port = port};
        struct roce_packet *packet = rebuild(&messages[i], &headers, engine);
        bool sound =
            packet && roce_recover_ip_id(roce_packet_data(packet), roce_packet_length(packet));

        packets[i] = packet;
        flags[i] = sound ? ROCE_RECEIVE_ICRC_CHECKED : 0;
    }
    return used < 0 ? 0 : used;
}

struct roce_packet *roce_packet_from(struct roce_engine *engine, const void *bytes, size_t length)
{
    struct roce_packet *packet;

    if (roce_packet_create(engine, length, &packet))
        return NULL;
    memcpy(roce_packet_data(packet), bytes, length);
    return packet;
}

struct roce_packet *roce_packet_copy(struct roce_engine *engine, struct roce_packet *packet)
{
    return roce_packet_from(engine, roce_packet_data(packet), roce_packet_length(packet));
}

void roce_packet_seal(struct roce_packet *packet)
{
    roce_wire_seal(roce_packet_data(packet), roce_packet_length(packet));
}

bool roce_cm_packet_decode(const uint8_t *packet, size_t length, struct roce_headers *headers,
                           struct roce_mad *mad)
{
    size_t payload;

    return length > ROCE_MAD_BYTES && length <= ROCE_CM_PACKET_ROOM &&
           roce_wire_decode(packet, length, headers, &payload) == 0 &&
           headers->dest_qp == ROCE_GSI_QPN &&
           roce_mad_decode(packet + payload, headers->payload_length, mad) == 0;
}
