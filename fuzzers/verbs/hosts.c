#include "verbs/hosts.h"

#include "verbs/side.h"
#include "verbs/text.h"

#include <arpa/inet.h>
#include <net/if.h>
#include <stdlib.h>
#include <string.h>

enum {
    IPV4_AT = 12, /* in a GID */
    DECIMAL = 10,
};

const char *rf_vb_host_name(unsigned node)
{
    static const char *const names[RF_MAX_NODES] = {"client1", "server",  "client2",
                                                    "client3", "client4", "client5",
                                                    "client6", "client7", "client8"};

    return names[node];
}

struct roce_gid rf_vb_gid_of(unsigned node, int family)
{
    return rf_host_gid(rf_host_of_node(node), family == AF_INET6);
}

bool rf_vb_is_address_of(unsigned node, const struct sockaddr *address)
{
    struct roce_gid gid = rf_vb_gid_of(node, address->sa_family);
    const char *bytes = (const char *)address;

    if (address->sa_family == AF_INET6)
        return !memcmp(bytes + offsetof(struct sockaddr_in6, sin6_addr), gid.raw, sizeof(gid.raw));
    return !memcmp(bytes + offsetof(struct sockaddr_in, sin_addr), gid.raw + IPV4_AT,
                   sizeof(struct in_addr));
}

socklen_t rf_vb_make_address(int family, struct roce_gid gid, uint16_t port,
                             union rf_vb_address *out)
{
    *out = (union rf_vb_address){.ipv6 = {.sin6_family = family, .sin6_port = htons(port)}};
    if (family == AF_INET6) {
        memcpy(&out->ipv6.sin6_addr, gid.raw, sizeof(gid.raw));
        return sizeof(out->ipv6);
    }
    memcpy(&out->ipv4.sin_addr, gid.raw + IPV4_AT, sizeof(out->ipv4.sin_addr));
    return sizeof(out->ipv4);
}

static unsigned node_named(const char *host)
{
    for (unsigned node = 0; host && node < RF_MAX_NODES; node++) {
        if (rf_vb_same(host, rf_vb_host_name(node)))
            return node;
    }
    return RF_VB_SERVER;
}

/* A name that is neither an address nor a client's means the server, and so does none at all unless
 * it is for bind. */
static struct roce_gid look_up(const char *host, bool passive, int *family)
{
    struct roce_gid gid = rf_host_gid(RF_HOST_ANY, false);

    if (host && inet_pton(AF_INET, host, gid.raw + IPV4_AT) == 1)
        *family = AF_INET;
    else if (host && inet_pton(AF_INET6, host, gid.raw) == 1)
        *family = AF_INET6;
    else if (host || !passive)
        gid = rf_vb_gid_of(node_named(host), *family);
    else
        gid = rf_host_gid(RF_HOST_ANY, *family == AF_INET6);
    return gid;
}

struct result {
    struct addrinfo info;
    union rf_vb_address address;
};

int rf_vb_getaddrinfo(const char *host, const char *service, const struct addrinfo *hints,
                      struct addrinfo **result)
{
    struct addrinfo wanted = hints ? *hints : (struct addrinfo){0};
    int family = wanted.ai_family == AF_INET6 ? AF_INET6 : AF_INET;
    struct roce_gid gid = look_up(host, wanted.ai_flags & AI_PASSIVE, &family);
    char *end = "";
    unsigned long port = service ? strtoul(service, &end, DECIMAL) : 0;

    if (*end || port > UINT16_MAX)
        return EAI_SERVICE;

    /* One block of the side's heap, as freeaddrinfo expects. */
    struct result *block = malloc(sizeof(*block));

    if (!block)
        return EAI_MEMORY;
    block->info = (struct addrinfo){
        .ai_flags = wanted.ai_flags,
        .ai_family = family,
        .ai_socktype = wanted.ai_socktype ? wanted.ai_socktype : SOCK_STREAM,
        .ai_protocol = wanted.ai_protocol,
        .ai_addrlen = rf_vb_make_address(family, gid, port, &block->address),
        .ai_addr = &block->address.any,
    };
    *result = &block->info;
    return 0;
}

struct hostent *rf_vb_gethostbyname(const char *host)
{
    static struct roce_gid gid;
    static char *addresses[] = {(char *)gid.raw + IPV4_AT, NULL};
    static struct hostent entry = {"server", &addresses[1], AF_INET, sizeof(struct in_addr),
                                   addresses};
    int family = AF_INET;

    gid = look_up(host, false, &family);
    return family == AF_INET ? &entry : NULL;
}

/* A side has one interface, with the addresses of its two GIDs. */
struct interface {
    struct ifaddrs entry;
    union rf_vb_address address;
    union rf_vb_address mask;
    char name[IF_NAMESIZE];
};

int rf_vb_getifaddrs(unsigned node, const char *interface, struct ifaddrs **result)
{
    /* One block of the side's heap, as freeifaddrs expects. */
    struct interface *list = calloc(2, sizeof(*list));

    if (!list)
        return -1;
    for (int ipv6 = 0; ipv6 < 2; ipv6++) {
        struct interface *one = &list[ipv6];
        int family = ipv6 ? AF_INET6 : AF_INET;
        struct roce_gid mask = {0};

        memset(mask.raw, UINT8_MAX, ipv6 ? sizeof(mask.raw) / 2 : sizeof(mask.raw) - 1);
        rf_vb_make_address(family, rf_vb_gid_of(node, family), 0, &one->address);
        rf_vb_make_address(family, mask, 0, &one->mask);
        memcpy(one->name, interface, strlen(interface));
        one->entry = (struct ifaddrs){.ifa_next = ipv6 ? NULL : &list[1].entry,
                                      .ifa_name = one->name,
                                      .ifa_flags = IFF_UP | IFF_RUNNING | IFF_MULTICAST,
                                      .ifa_addr = &one->address.any,
                                      .ifa_netmask = &one->mask.any};
    }
    *result = &list->entry;
    return 0;
}
