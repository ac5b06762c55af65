/* Libraries that look for an RDMA address, such as libfabric, pass over the loopback interface.
 * So an address of loopback's is listed once more, last of all, under an alias. */
#include "exec/preload/preload.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

static struct sockaddr_in ipv4 = {.sin_family = AF_INET};
static struct sockaddr_in ipv4_mask = {.sin_family = AF_INET};
static struct sockaddr_in6 ipv6 = {.sin6_family = AF_INET6};
static struct sockaddr_in6 ipv6_mask = {.sin6_family = AF_INET6};
/* freeifaddrs frees one block, and follows no link. */
static struct ifaddrs alias = {.ifa_name = "lo:rxe0", .ifa_flags = IFF_UP | IFF_RUNNING};

static void make_alias(void)
{
    const char *text = getenv("ROCEFUZZ_EXEC_ADDR");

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

static bool shows_address(const struct ifaddrs *entry)
{
    const void *address = entry->ifa_addr;

    if (!address || (entry->ifa_flags & IFF_LOOPBACK) ||
        entry->ifa_addr->sa_family != alias.ifa_addr->sa_family)
        return false;
    if (entry->ifa_addr->sa_family == AF_INET)
        return ((const struct sockaddr_in *)address)->sin_addr.s_addr == ipv4.sin_addr.s_addr;
    return IN6_ARE_ADDR_EQUAL(&((const struct sockaddr_in6 *)address)->sin6_addr, &ipv6.sin6_addr);
}

ROCE_EXPORT int getifaddrs(struct ifaddrs **list)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    int result = ROCE_NEXT(getifaddrs)(list);

    pthread_once(&once, make_alias);
    if (result || !alias.ifa_addr)
        return result;
    for (struct ifaddrs *entry = *list; entry && !shows_address(entry); entry = entry->ifa_next)
        if (!entry->ifa_next)
            entry->ifa_next = &alias;
    return 0;
}
