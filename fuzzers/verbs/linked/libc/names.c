/* Host names and interfaces. */
#include "verbs/hosts.h"
#include "verbs/libc/real.h"
#include "verbs/profile.h"
#include "verbs/text.h"

#include <net/if.h>

int getaddrinfo(const char *host, const char *service, const struct addrinfo *hints,
                struct addrinfo **result)
{
    return (rf_vb_caller ? rf_vb_getaddrinfo : RF_VB_REAL(getaddrinfo))(host, service, hints,
                                                                        result);
}

/* No name server is asked. */
int getnameinfo(const struct sockaddr *address, socklen_t length, char *host, socklen_t host_room,
                char *service, socklen_t service_room, int flags)
{
    RF_VB_CALL(task);

    return RF_VB_REAL(getnameinfo)(address, length, host, host_room, service, service_room,
                                   task ? flags | NI_NUMERICHOST | NI_NUMERICSERV : flags);
}

struct hostent *gethostbyname(const char *host)
{
    return rf_vb_caller ? rf_vb_gethostbyname(host) : RF_VB_REAL(gethostbyname)(host);
}

int getifaddrs(struct ifaddrs **result)
{
    return rf_vb_caller ? rf_vb_getifaddrs(rf_vb_caller->side->node, rf_vb_interface(), result)
                        : RF_VB_REAL(getifaddrs)(result);
}

unsigned if_nametoindex(const char *name)
{
    if (!rf_vb_caller)
        return RF_VB_REAL(if_nametoindex)(name);
    errno = ENODEV;
    return rf_vb_same(name, rf_vb_interface()) ? RF_VB_INTERFACE_INDEX : 0;
}
