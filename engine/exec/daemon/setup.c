/* Making the shared memory, and on a network taking the port. */
#include "exec/daemon/daemon.h"

#include "base/core.h"
#include "wire/ip.h"

#include <ifaddrs.h>
#include <linux/filter.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    /* Offsets in the UDP payload: the BTH, and in a CM packet the DETH and the message. */
    DEST_QP_AT = 4,
    MAD_AT = 20,
    MAD_KIND_AT = MAD_AT + 16,
    LOCAL_ID_AT = MAD_AT + 24,
    REMOTE_ID_AT = MAD_AT + 28,
    HEADERS_BYTES = 96, /* the most that a packet adds to its payload */
};

#define LOCALLY_ADMINISTERED_GUID 0x0200000000000000ULL

/* The kernel's form of roce_slot_for. The slot is the socket's place in the group. */
static struct sock_filter steering[] = {
    BPF_STMT(BPF_LD | BPF_W | BPF_ABS, DEST_QP_AT),
    BPF_STMT(BPF_ALU | BPF_AND | BPF_K, ROCE_MULTICAST_QPN),
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, ROCE_GSI_QPN, 2, 0),
    BPF_STMT(BPF_ALU | BPF_RSH | BPF_K, ROCE_QP_SLOT_SHIFT),
    BPF_STMT(BPF_RET | BPF_A, 0),

    BPF_STMT(BPF_LD | BPF_H | BPF_ABS, MAD_KIND_AT),
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, ROCE_MAD_REQ, 1, 0),
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, ROCE_MAD_SIDR_REQ, 0, 1),
    BPF_STMT(BPF_RET | BPF_K, 0),

    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, ROCE_MAD_SIDR_REP, 0, 2),
    BPF_STMT(BPF_LD | BPF_B | BPF_ABS, LOCAL_ID_AT),
    BPF_STMT(BPF_RET | BPF_A, 0),

    BPF_STMT(BPF_LD | BPF_B | BPF_ABS, REMOTE_ID_AT),
    BPF_STMT(BPF_RET | BPF_A, 0),
};

int roce_daemon_add_socket(struct roce_daemon *daemon)
{
    int fd = roce_socket_open(&daemon->settings.address, daemon->settings.port, SO_REUSEPORT);

    if (fd < 0)
        return fd;
    roce_socket_set_buffer(fd, daemon->settings.receive_buffer);
    daemon->sockets[daemon->socket_count++] = fd;
    return 0;
}

static int refuse_port(const struct roce_settings *settings, int error)
{
    char text[INET6_ADDRSTRLEN];

    roce_address_text(&settings->address, text);
    if (error == -EADDRINUSE)
        return roce_complain(error,
                             "UDP port %u of %s is taken, perhaps by another user or the kernel's "
                             "rdma_rxe; choose another with --port, or use --isolate",
                             settings->port, text);
    if (error == -EADDRNOTAVAIL)
        return roce_complain(
            error, "--addr %s: this host has no such address; 127.0.0.x always works", text);
    return roce_complain(error, "cannot use UDP port %u of %s (see --addr and --port): %s",
                         settings->port, text, strerror(-error));
}

static int take_port(struct roce_daemon *daemon)
{
    struct sock_fprog program = {ROCE_COUNT_OF(steering), steering};
    /* A socket that shares the port would join any group of our user's that is there already. */
    int alone = roce_socket_open(&daemon->settings.address, daemon->settings.port, 0);

    if (alone < 0)
        return refuse_port(&daemon->settings, alone);
    close(alone);

    int error = roce_daemon_add_socket(daemon);

    if (error)
        return refuse_port(&daemon->settings, error);
    if (setsockopt(daemon->sockets[0], SOL_SOCKET, SO_ATTACH_REUSEPORT_CBPF, &program,
                   sizeof(program)))
        return roce_complain(-errno, "this kernel cannot steer packets among sockets: %m");
    return 0;
}

/* An address that is on no interface counts as one of loopback's many. */
static void find_interface(struct roce_daemon *daemon)
{
    struct ifaddrs *all;

    snprintf(daemon->interface, sizeof(daemon->interface), "lo");
    if (getifaddrs(&all))
        return;
    for (const struct ifaddrs *one = all; one; one = one->ifa_next) {
        int family = one->ifa_addr ? one->ifa_addr->sa_family : AF_UNSPEC;
        struct roce_gid address;

        if (family != AF_INET && family != AF_INET6)
            continue;
        roce_endpoint_split(one->ifa_addr, &address);
        if (roce_gid_equal(&address, &daemon->settings.address))
            snprintf(daemon->interface, sizeof(daemon->interface), "%.*s",
                     (int)strcspn(one->ifa_name, ":"), one->ifa_name);
    }
    freeifaddrs(all);
}

static enum roce_mtu find_mtu(const struct roce_daemon *daemon)
{
    struct ifreq request = {0};
    enum roce_mtu mtu = ROCE_MTU_4096;

    memcpy(request.ifr_name, daemon->interface, sizeof(daemon->interface));
    if (ioctl(daemon->listener, SIOCGIFMTU, &request))
        return ROCE_MTU_1024;
    while (mtu > ROCE_MTU_256 && roce_mtu_bytes(mtu) + HEADERS_BYTES > (uint32_t)request.ifr_mtu)
        mtu--;
    return mtu;
}

static int make_shm(struct roce_daemon *daemon)
{
    const uint8_t *address = daemon->settings.address.raw;

    daemon->shm_file = memfd_create("rocefuzz-shm", MFD_CLOEXEC);
    if (daemon->shm_file < 0 || ftruncate(daemon->shm_file, sizeof(*daemon->shm)) ||
        !(daemon->shm = roce_shm_map(daemon->shm_file)))
        return -errno;
    find_interface(daemon);
    daemon->shm->guid = (roce_load64(address) ^ roce_load64(address + sizeof(uint64_t))) |
                        LOCALLY_ADMINISTERED_GUID;
    daemon->shm->mtu = find_mtu(daemon);
    daemon->shm->interface_index = if_nametoindex(daemon->interface);
    return 0;
}

static void *allocate(void *context, size_t size)
{
    (void)context;
    return malloc(size);
}

static void release(void *context, void *memory)
{
    (void)context;
    free(memory);
}

static int transmit(void *context, struct roce_packet *packet)
{
    roce_routing_send(context, packet);
    return 0;
}

static void route(void *context, struct roce_route *packet)
{
    const struct roce_daemon *daemon = context;

    packet->source_port = daemon->settings.port;
    packet->ip_id = 0;
}

static int read_no_memory(void *context, const struct roce_memory_access *access, void *bytes)
{
    (void)context;
    (void)access;
    (void)bytes;
    return -EFAULT;
}

static int write_no_memory(void *context, const struct roce_memory_access *access,
                           const void *bytes)
{
    return read_no_memory(context, access, (void *)bytes);
}

static int make_engine(struct roce_daemon *daemon)
{
    static const struct roce_host host = {
        .version = ROCE_HOST_VERSION,
        .allocate = allocate,
        .release = release,
        .transmit = transmit,
        .read_memory = read_no_memory,
        .write_memory = write_no_memory,
        .route = route,
    };
    const struct roce_device_attr attr = {
        .guid = daemon->shm->guid,
        .gids = {daemon->settings.address},
        .gid_count = 1,
        .mtu = daemon->shm->mtu,
        .udp_port = daemon->settings.port,
    };
    int error = roce_engine_create(&host, daemon, &daemon->engine);

    return error ? error : roce_device_add(daemon->engine, &attr, &daemon->device);
}

int roce_daemon_set_up(struct roce_daemon *daemon)
{
    int error = daemon->settings.uses_udp ? take_port(daemon) : 0;

    if (error)
        return error;
    for (size_t slot = 0; slot < ROCE_SLOTS; slot++)
        roce_list_init(&daemon->connections[slot]);
    error = make_shm(daemon);
    if (!error)
        error = make_engine(daemon);
    if (!error)
        error = roce_sysfs_create(daemon);
    if (!error && (error = roce_netlink_listen(daemon)))
        roce_sysfs_remove(daemon);
    return error ? roce_complain(error, "cannot set up the device: %s", strerror(-error)) : 0;
}
