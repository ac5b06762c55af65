/* The sides' host names, addresses and interface. Each function knows only its arguments, so a
 * side's own process can have them too. */
#ifndef RF_VERBS_HOSTS_H
#define RF_VERBS_HOSTS_H

#include "sim/sim.h"

#include <ifaddrs.h>
#include <netdb.h>
#include <netinet/in.h>

enum {
    RF_VB_INTERFACE_INDEX = 2,
};

union rf_vb_address {
    struct sockaddr any;
    struct sockaddr_in ipv4;
    struct sockaddr_in6 ipv6;
};

/* "server", or "client1" and so on; in static storage. */
const char *rf_vb_host_name(unsigned node);
struct roce_gid rf_vb_gid_of(unsigned node, int family);
bool rf_vb_is_address_of(unsigned node, const struct sockaddr *address);
/* Returns its length. */
socklen_t rf_vb_make_address(int family, struct roce_gid gid, uint16_t port,
                             union rf_vb_address *out);

/* As the C library's functions of these names, whose counterparts free the results. */
int rf_vb_getaddrinfo(const char *host, const char *service, const struct addrinfo *hints,
                      struct addrinfo **result);
struct hostent *rf_vb_gethostbyname(const char *host);
int rf_vb_getifaddrs(unsigned node, const char *interface, struct ifaddrs **result);

#endif
