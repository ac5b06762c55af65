/* Taking the port, and teaching the kernel which socket gets which packet. */
#include "host/keeper/keeper.h"

#include "base/core.h"
#include "wire/ip.h"

#include <ifaddrs.h>
#include <linux/filter.h>
#include <stdio.h>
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

/* Returns the slot, which is the socket's place in the group. */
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

int roce_keeper_add_socket(struct roce_keeper *keeper)
{
    int fd = roce_socket_open(&keeper->settings.address, keeper->settings.port, SO_REUSEPORT);

    if (fd < 0)
        return fd;
    roce_socket_set_buffer(fd, keeper->settings.receive_buffer);
    keeper->sockets[keeper->socket_count++] = fd;
    return 0;
}

static int refuse_port(const struct roce_settings *settings, int error)
{
    char text[INET6_ADDRSTRLEN];

    roce_address_text(&settings->address, text);
    if (error == -EADDRINUSE)
        return roce_complain(error,
                             "UDP port %u of %s is taken, perhaps by the kernel's rdma_rxe; "
                             "choose another with --port, or use --isolate",
                             settings->port, text);
    if (error == -EADDRNOTAVAIL)
        return roce_complain(
            error, "--addr %s: this host has no such address; 127.0.0.x always works", text);
    return roce_complain(error, "cannot use UDP port %u of %s (see --addr and --port): %s",
                         settings->port, text, strerror(-error));
}

static int take_port(struct roce_keeper *keeper)
{
    struct sock_fprog program = {ROCE_COUNT_OF(steering), steering};
    /* A socket that shares the port would join any group of our user's that is there already. */
    int alone = roce_socket_open(&keeper->settings.address, keeper->settings.port, 0);

    if (alone < 0)
        return refuse_port(&keeper->settings, alone);
    close(alone);

    int error = roce_keeper_add_socket(keeper);

    if (error)
        return refuse_port(&keeper->settings, error);
    if (setsockopt(keeper->sockets[0], SOL_SOCKET, SO_ATTACH_REUSEPORT_CBPF, &program,
                   sizeof(program)))
        return roce_complain(-errno, "this kernel cannot steer packets among sockets: %m");
    return 0;
}

/* An address that can be bound and is on no interface is one of loopback's many. */
static void find_interface(struct roce_keeper *keeper)
{
    struct ifaddrs *all;

    snprintf(keeper->interface, sizeof(keeper->interface), "lo");
    if (getifaddrs(&all))
        return;
    for (const struct ifaddrs *one = all; one; one = one->ifa_next) {
        int family = one->ifa_addr ? one->ifa_addr->sa_family : AF_UNSPEC;
        struct roce_gid address;

        if (family != AF_INET && family != AF_INET6)
            continue;
        roce_endpoint_split(one->ifa_addr, &address);
        if (roce_gid_equal(&address, &keeper->settings.address))
            snprintf(keeper->interface, sizeof(keeper->interface), "%.*s",
                     (int)strcspn(one->ifa_name, ":"), one->ifa_name);
    }
    freeifaddrs(all);
}

static enum roce_mtu find_mtu(const struct roce_keeper *keeper)
{
    struct ifreq request = {0};
    enum roce_mtu mtu = ROCE_MTU_4096;

    memcpy(request.ifr_name, keeper->interface, sizeof(keeper->interface));
    if (ioctl(keeper->sockets[0], SIOCGIFMTU, &request))
        return ROCE_MTU_1024;
    while (mtu > ROCE_MTU_256 && roce_mtu_bytes(mtu) + HEADERS_BYTES > (uint32_t)request.ifr_mtu)
        mtu--;
    return mtu;
}

static int make_board(struct roce_keeper *keeper)
{
    const uint8_t *address = keeper->settings.address.raw;

    keeper->board_file = memfd_create("rocefuzz-board", MFD_CLOEXEC);
    if (keeper->board_file < 0 || ftruncate(keeper->board_file, sizeof(*keeper->board)) ||
        !(keeper->board = roce_board_map(keeper->board_file)))
        return -errno;
    find_interface(keeper);
    keeper->board->guid = (roce_load64(address) ^ roce_load64(address + sizeof(uint64_t))) |
                          LOCALLY_ADMINISTERED_GUID;
    keeper->board->mtu = find_mtu(keeper);
    keeper->board->interface_index = if_nametoindex(keeper->interface);
    return 0;
}

static int transmit(void *context, struct roce_packet *packet)
{
    struct roce_keeper *keeper = context;

    if (keeper->answer)
        return -EBUSY;
    keeper->answer = packet;
    return 0;
}

static void route(void *context, struct roce_route *packet)
{
    const struct roce_keeper *keeper = context;

    packet->source_port = keeper->settings.port;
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

static int make_engine(struct roce_keeper *keeper)
{
    static const struct roce_host host = {
        .version = ROCE_HOST_VERSION,
        .allocate = roce_heap_allocate,
        .release = roce_heap_release,
        .transmit = transmit,
        .read_memory = read_no_memory,
        .write_memory = write_no_memory,
        .route = route,
    };
    const struct roce_device_attr attr = {
        .guid = keeper->board->guid,
        .gids = {keeper->settings.address},
        .gid_count = 1,
        .mtu = keeper->board->mtu,
        .udp_port = keeper->settings.port,
    };
    int error = roce_engine_create(&host, keeper, &keeper->engine);

    return error ? error : roce_device_add(keeper->engine, &attr, &keeper->device);
}

int roce_keeper_set_up(struct roce_keeper *keeper)
{
    int error = take_port(keeper);

    if (error)
        return error;
    roce_list_init(&keeper->connections);
    for (size_t slot = 0; slot < ROCE_SLOTS; slot++)
        keeper->members[slot] = -1;
    error = make_board(keeper);
    if (!error)
        error = make_engine(keeper);
    if (!error)
        error = roce_folder_create(keeper);
    return error ? roce_complain(error, "cannot set up the device: %s", strerror(-error)) : 0;
}
