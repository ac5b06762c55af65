/* Libraries that look for an RDMA address, such as libfabric, pass over the loopback interface.
 * So an address of loopback's is listed once more, last of all, under an alias. So is any address
 * whose interface was given another name, and the calls that take a name know that one too. */
#include "exec/preload/preload.h"
#include "shim/profiles.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>

static struct sockaddr_in ipv4 = {.sin_family = AF_INET};
static struct sockaddr_in ipv4_mask = {.sin_family = AF_INET};
static struct sockaddr_in6 ipv6 = {.sin6_family = AF_INET6};
static struct sockaddr_in6 ipv6_mask = {.sin6_family = AF_INET6};
/* freeifaddrs frees one block, and follows no link. */
static struct ifaddrs alias = {.ifa_name = "lo:rxe0", .ifa_flags = IFF_UP | IFF_RUNNING};

static char chosen_name[IF_NAMESIZE];
static pthread_once_t once = PTHREAD_ONCE_INIT;

static void make_alias(void)
{
    const char *text = getenv("ROCEFUZZ_EXEC_ADDR");
    const char *name = getenv(ROCE_INTERFACE_VARIABLE);

    if (name && *name && snprintf(chosen_name, sizeof(chosen_name), "%s", name) > 0)
        alias.ifa_name = chosen_name;
    if (text && inet_pton(AF_INET, text, &ipv4.sin_addr) == 1) {
        ipv4_mask.sin_addr.s_addr = INADDR_BROADCAST;
        alias.ifa_addr = (struct sockaddr *)&ipv4;
        alias.ifa_netmask = (struct sockaddr *)&ipv4_mask;
    } else if (text && inet_pton(AF_INET6, text, &ipv6.sin6_addr) == 1) {
        memset(&ipv6_mask.sin6_addr, UINT8_MAX, sizeof(ipv6_mask.sin6_addr));
        alias.ifa_addr = (struct sockaddr *)&ipv6;
        alias.ifa_netmask = (struct sockaddr *)&ipv6_mask;
    }
}

static bool has_address(const struct ifaddrs *entry)
{
    const void *address = entry->ifa_addr;

    if (!address || entry->ifa_addr->sa_family != alias.ifa_addr->sa_family)
        return false;
    if (entry->ifa_addr->sa_family == AF_INET)
        return ((const struct sockaddr_in *)address)->sin_addr.s_addr == ipv4.sin_addr.s_addr;
    return IN6_ARE_ADDR_EQUAL(&((const struct sockaddr_in6 *)address)->sin6_addr, &ipv6.sin6_addr);
}

static bool shows_address(const struct ifaddrs *entry)
{
    return has_address(entry) && (*chosen_name ? strcmp(entry->ifa_name, chosen_name) == 0
                                               : !(entry->ifa_flags & IFF_LOOPBACK));
}

ROCE_EXPORT int getifaddrs(struct ifaddrs **list)
{
    int result = ROCE_NEXT(getifaddrs)(list);

    pthread_once(&once, make_alias);
    if (result || !alias.ifa_addr)
        return result;
    for (struct ifaddrs *entry = *list; entry && !shows_address(entry); entry = entry->ifa_next)
        if (!entry->ifa_next)
            entry->ifa_next = &alias;
    return 0;
}

static bool is_chosen(const char *name)
{
    pthread_once(&once, make_alias);
    return *chosen_name && alias.ifa_addr && strncmp(name, chosen_name, IF_NAMESIZE) == 0;
}

/* An address that is on no interface is one of loopback's many. */
static void find_real_name(char *name)
{
    struct ifaddrs *all;

    snprintf(name, IF_NAMESIZE, "lo");
    if (ROCE_NEXT(getifaddrs)(&all))
        return;
    for (const struct ifaddrs *entry = all; entry; entry = entry->ifa_next)
        if (has_address(entry))
            snprintf(name, IF_NAMESIZE, "%s", entry->ifa_name);
    freeifaddrs(all);
}

ROCE_EXPORT unsigned if_nametoindex(const char *name)
{
    char real[IF_NAMESIZE];

    if (!is_chosen(name))
        return ROCE_NEXT(if_nametoindex)(name);
    find_real_name(real);
    return ROCE_NEXT(if_nametoindex)(real);
}

static bool asks_of_an_interface(unsigned long request)
{
    return request == SIOCGIFADDR || request == SIOCGIFNETMASK || request == SIOCGIFFLAGS ||
           request == SIOCGIFMTU || request == SIOCGIFINDEX || request == SIOCGIFHWADDR;
}

ROCE_EXPORT int ioctl(int fd, unsigned long request, ...)
{
    va_list rest;

    va_start(rest, request);
    /* NOLINTNEXTLINE(clang-analyzer-valist.Uninitialized): it misses va_start after one file */
    struct ifreq *asked = va_arg(rest, struct ifreq *);
    va_end(rest);
    if (!asks_of_an_interface(request) || !asked || !is_chosen(asked->ifr_name))
        return ROCE_NEXT(ioctl)(fd, request, asked);

    struct ifreq real = *asked;

    find_real_name(real.ifr_name);
    if (ROCE_NEXT(ioctl)(fd, request, &real))
        return -1;
    if (request == SIOCGIFADDR && alias.ifa_addr->sa_family == AF_INET)
        memcpy(&real.ifr_addr, &ipv4, sizeof(ipv4));
    if (request == SIOCGIFFLAGS)
        real.ifr_flags &= ~IFF_LOOPBACK;
    asked->ifr_ifru = real.ifr_ifru;
    return 0;
}
