/* Descriptors. Those of real files are the kernel's, and all others are served by the target. The
 * two kinds share one range of numbers. */
#include "verbs/hosts.h"
#include "verbs/spawned/preload/preload.h"
#include "verbs/text.h"

#include <fcntl.h>
#include <net/if.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/uio.h>

enum {
    INTERFACE_MTU = 9000,
};

bool rf_pl_is_served(long fd)
{
    return rf_sp_has_fd(rf_pl.latest.served_fds, (int)fd);
}

static bool is_real(long fd)
{
    return rf_sp_has_fd(rf_pl.real_fds, (int)fd);
}

static void mark_real(long fd, bool real)
{
    uint64_t bit = UINT64_C(1) << fd % 64;

    if (fd >= 0 && fd < RF_VB_MAX_FILES)
        rf_pl.real_fds[fd / 64] =
            real ? rf_pl.real_fds[fd / 64] | bit : rf_pl.real_fds[fd / 64] & ~bit;
}

long rf_pl_adopt(long fd, long least)
{
    long wanted = least;

    if (fd < 0)
        return fd;
    while (rf_pl_is_served(wanted) || is_real(wanted))
        wanted++;
    if (wanted != fd && wanted < RF_VB_MAX_FILES) {
        RF_PL_KERNEL(SYS_dup2, fd, wanted);
        RF_PL_KERNEL(SYS_close, fd);
        fd = wanted;
    }
    mark_real(fd, true);
    return fd;
}

long rf_pl_make_real_fd(long number, long *args)
{
    rf_pl_end_snapshots();
    return rf_pl_adopt(rf_pl_to_kernel(number, args), 0);
}

static long close_fd(int fd)
{
    rf_pl_forget_epoll_data(fd);
    if (rf_pl_is_served(fd))
        return RF_PL_ASK(SYS_close, fd);
    mark_real(fd, false);
    return RF_PL_KERNEL(SYS_close, fd);
}

long rf_pl_close(long number, long *args)
{
    (void)number;
    return close_fd((int)args[0]);
}

/* With flags, it only marks descriptors for a call of exec that cannot come. */
long rf_pl_close_range(long number, long *args)
{
    (void)number;
    for (unsigned fd = args[0]; !args[2] && fd <= (unsigned)args[1] && fd < RF_VB_MAX_FILES; fd++) {
        if (rf_pl_is_served(fd) || is_real(fd))
            close_fd((int)fd);
    }
    return 0;
}

static long copy_from(int fd, int least)
{
    if (rf_pl_is_served(fd))
        return RF_PL_ASK(SYS_fcntl, fd, F_DUPFD, least);
    return rf_pl_adopt(RF_PL_KERNEL(SYS_fcntl, fd, F_DUPFD, least), least);
}

long rf_pl_dup(long number, long *args)
{
    int fd = (int)args[0];
    int wanted = number == SYS_dup ? 0 : (int)args[1];

    if ((!rf_pl_is_served(fd) && !is_real(fd)) || wanted < 0 || wanted >= RF_VB_MAX_FILES)
        return -EBADF;
    if (number != SYS_dup && wanted == fd)
        return number == SYS_dup2 ? fd : -EINVAL;
    if (number != SYS_dup)
        close_fd(wanted);
    return copy_from(fd, wanted);
}

long rf_pl_fcntl(long number, long *args)
{
    if (args[1] == F_DUPFD || args[1] == F_DUPFD_CLOEXEC)
        return copy_from((int)args[0], (int)args[2]);
    return rf_pl_is_served(args[0]) ? rf_pl_to_target(number, args) : rf_pl_to_kernel(number, args);
}

static long describe_interface(unsigned long request, struct ifreq *interface)
{
    const char *name = rf_pl.shared->settings.interface;
    union rf_vb_address address;

    if (request == SIOCGIFNAME && interface->ifr_ifindex == RF_VB_INTERFACE_INDEX)
        memcpy(interface->ifr_name, name, IF_NAMESIZE);
    else if (request == SIOCGIFNAME || !rf_vb_same(interface->ifr_name, name))
        return -ENODEV;
    rf_vb_make_address(AF_INET, rf_vb_gid_of(rf_pl.shared->settings.node, AF_INET), 0, &address);
    if (request == SIOCGIFINDEX)
        interface->ifr_ifindex = RF_VB_INTERFACE_INDEX;
    else if (request == SIOCGIFMTU)
        interface->ifr_mtu = INTERFACE_MTU;
    else if (request == SIOCGIFFLAGS)
        interface->ifr_flags = IFF_UP | IFF_RUNNING | IFF_MULTICAST;
    else if (request == SIOCGIFADDR)
        interface->ifr_addr = address.any;
    return 0;
}

/* No served descriptor is a terminal, and without ioctl rdma-core writes its commands. */
long rf_pl_ioctl(long number, long *args)
{
    unsigned request = args[1];

    if (!rf_pl_is_served(args[0]))
        return rf_pl_to_kernel(number, args);
    if (request == FIONBIO)
        return RF_PL_ASK(SYS_fcntl, args[0], F_SETFL, *RF_PL_AS(int, args[2]) ? O_NONBLOCK : 0);
    if (request == FIONREAD)
        return (*RF_PL_AS(int, args[2]) = (int)RF_PL_ASK(SYS_ioctl, args[0])) < 0 ? -ENOTTY : 0;
    if (request == SIOCGIFNAME || request == SIOCGIFINDEX || request == SIOCGIFMTU ||
        request == SIOCGIFFLAGS || request == SIOCGIFADDR)
        return describe_interface(request, RF_PL_AS(struct ifreq, args[2]));
    return request == FIOCLEX || request == FIONCLEX ? 0 : -ENOTTY;
}

/* The target takes so much at a time. A read goes on only if it is to wait for all. */
static long transfer(long kind, long fd, char *bytes, size_t length, long flags)
{
    size_t done = 0;
    long result;

    do {
        result = rf_pl_to_target(kind,
                                 (long[6]){fd, (long)(bytes + done), (long)(length - done), flags});
        done += result > 0 ? result : 0;
    } while (result > 0 && done < length &&
             (kind == SYS_sendto || (flags & (MSG_WAITALL | MSG_PEEK)) == MSG_WAITALL));
    return done ? (long)done : result;
}

long rf_pl_read(long number, long *args)
{
    if (!rf_pl_is_served(args[0]))
        return rf_pl_to_kernel(number, args);
    if (number == SYS_recvfrom && args[4] && args[5])
        *RF_PL_AS(socklen_t, args[5]) = 0;
    return transfer(SYS_recvfrom, args[0], RF_PL_AS(char, args[1]), args[2],
                    number == SYS_read ? 0 : args[3]);
}

long rf_pl_write(long number, long *args)
{
    if (!rf_pl_is_served(args[0]))
        return rf_pl_to_kernel(number, args);
    return transfer(SYS_sendto, args[0], RF_PL_AS(char, args[1]), args[2],
                    number == SYS_write ? 0 : args[3]);
}

long rf_pl_transfer_parts(long number, long *args)
{
    struct msghdr plain = {.msg_iov = RF_PL_AS(struct iovec, args[1]), .msg_iovlen = args[2]};
    bool has_header = number == SYS_recvmsg || number == SYS_sendmsg;
    struct msghdr *message = has_header ? RF_PL_AS(struct msghdr, args[1]) : &plain;
    long kind = number == SYS_readv || number == SYS_recvmsg ? SYS_recvfrom : SYS_sendto;
    long flags = has_header ? args[2] : 0;
    long done = 0;

    if (!rf_pl_is_served(args[0]))
        return rf_pl_to_kernel(number, args);
    if (number == SYS_sendmsg && message->msg_controllen)
        rf_pl_unserved("sendmsg with control messages");
    if (number == SYS_recvmsg)
        message->msg_namelen = message->msg_controllen = message->msg_flags = 0;
    for (const struct iovec *part = message->msg_iov; part < message->msg_iov + message->msg_iovlen;
         part++) {
        long result = transfer(kind, args[0], part->iov_base, part->iov_len,
                               done && !(flags & MSG_WAITALL) ? flags | MSG_DONTWAIT : flags);

        if (result < 0)
            return done ? done : result;
        done += result;
        if ((size_t)result < part->iov_len || (done && (flags & MSG_PEEK)))
            break;
    }
    return done;
}

long rf_pl_mmap(long number, long *args)
{
    bool is_ring = !(args[3] & MAP_ANONYMOUS) && rf_pl_is_served(args[4]);

    if (is_ring || ((args[3] & MAP_SHARED) && (args[2] & PROT_WRITE)))
        rf_pl_end_snapshots();
    if (!is_ring)
        return rf_pl_to_kernel(number, args);

    long offset = rf_pl_to_target(number, args);

    return offset < 0 ? offset : (long)rf_pl.shared + offset;
}

static bool may_be_registered(uint64_t start, uint64_t end)
{
    const struct rf_sp_shared *shared = rf_pl.shared;

    for (unsigned i = 0; i < shared->region_count; i++) {
        if (i == RF_SP_MAX_REGIONS ||
            (shared->regions[i].start < end && start < shared->regions[i].end))
            return true;
    }
    return false;
}

/* A ring goes with its queue. Registered memory keeps its addresses, so that to use it is seen. */
long rf_pl_munmap(long number, long *args)
{
    if ((uint64_t)args[0] - (uintptr_t)rf_pl.shared < RF_SP_RINGS_AT + RF_SP_RINGS_BYTES)
        return 0;
    if (!may_be_registered(args[0], args[0] + args[1]))
        return rf_pl_to_kernel(number, args);

    long result = RF_PL_KERNEL(SYS_mmap, args[0], args[1], PROT_NONE,
                               MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

    return result < 0 ? result : RF_PL_ASK(RF_SP_UNMAPPED, args[0], args[1]);
}
