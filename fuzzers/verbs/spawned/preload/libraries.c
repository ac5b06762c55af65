/* The functions of the C library and of libibverbs that make no system call for what we serve. */
#include "verbs/hosts.h"
#include "verbs/spawned/preload/preload.h"

#include <dlfcn.h>
#include <stdio.h>

/* Host names and interfaces */

RF_PL_EXPORT int getaddrinfo(const char *host, const char *service, const struct addrinfo *hints,
                             struct addrinfo **result)
{
    return rf_vb_getaddrinfo(host, service, hints, result);
}

RF_PL_EXPORT int getnameinfo(const struct sockaddr *address, socklen_t length, char *host,
                             socklen_t host_room, char *service, socklen_t service_room, int flags)
{
    return RF_PL_NEXT(getnameinfo)(address, length, host, host_room, service, service_room,
                                   (flags & ~NI_NAMEREQD) | NI_NUMERICHOST | NI_NUMERICSERV);
}

RF_PL_EXPORT struct hostent *gethostbyname(const char *host)
{
    return rf_vb_gethostbyname(host);
}

RF_PL_EXPORT int getifaddrs(struct ifaddrs **result)
{
    return rf_vb_getifaddrs(rf_pl.shared->settings.node, rf_pl.shared->settings.interface, result);
}

/* The provider's shim */

/* Near a deadlock, a loop of empty polls goes on for a million rounds. Most stay in the process. */
static unsigned polls_to_skip;

static bool is_poll(enum roce_shim_call call)
{
    return call == ROCE_SHIM_POLL_CQ || call == ROCE_SHIM_START_POLL;
}

int roce_shim_on_call(enum roce_shim_call call, const void *frame)
{
    (void)frame;
    rf_pl_self.owes_call =
        rf_pl.latest.has_no_faults && (is_poll(call) || call == ROCE_SHIM_POST_RECV);
    if (rf_pl_self.owes_call || (is_poll(call) && rf_pl.latest.is_in_no_hurry))
        return 0;
    return (int)RF_PL_ASK(RF_SP_SHIM_CALL, call);
}

bool roce_shim_on_poll(const struct roce_shim_poll *poll, const void *frame)
{
    (void)frame;
    if (!poll->count && rf_pl.latest.is_in_no_hurry && polls_to_skip++ % RF_SP_ROUND_COST)
        return false;
    rf_pl_send(&(struct rf_sp_request){RF_SP_SHIM_POLL, .poll = *poll}, NULL);
    return false;
}

bool roce_shim_has_next(uint32_t cq)
{
    return RF_PL_ASK(RF_SP_SHIM_HAS_NEXT, cq);
}

void roce_shim_on_post(const struct roce_shim_post *post)
{
    if (post->error || post->receives)
        rf_pl_send(&(struct rf_sp_request){RF_SP_SHIM_POST, .post = *post}, NULL);
}

/* A module that was loaded privately hides libibverbs from RTLD_NEXT. */
#define ORIGINAL(name)                                                                             \
    ((__typeof__(&(name)))dlsym(dlopen("libibverbs.so.1", RTLD_LAZY | RTLD_NOLOAD), #name))

RF_PL_EXPORT int ibv_destroy_comp_channel(struct ibv_comp_channel *channel)
{
    int error = ORIGINAL(ibv_destroy_comp_channel)(channel);

    if (error)
        RF_PL_ASK(RF_SP_CHANNEL_IN_USE, channel->fd);
    return error;
}

RF_PL_EXPORT struct ibv_context *ibv_open_device(struct ibv_device *device)
{
    __typeof__(&ibv_open_device) original = ORIGINAL(ibv_open_device);

    rf_pl_self.opens_device = true;

    struct ibv_context *context = original(device);

    rf_pl_self.opens_device = false;
    if (context)
        roce_shim_attach(context);
    return context;
}

/* A process that hangs or is killed would otherwise lose what it has printed. */
RF_PL_EXPORT int __libc_start_main(void *main, int count, char **arguments, void *init, void *fini,
                                   void *loader_fini, void *stack_end);

int __libc_start_main(void *main, int count, char **arguments, void *init, void *fini,
                      void *loader_fini, void *stack_end)
{
    static char buffer[BUFSIZ];

    setvbuf(stdout, buffer, _IOLBF, sizeof(buffer));
    return RF_PL_NEXT(__libc_start_main)(main, count, arguments, init, fini, loader_fini,
                                         stack_end);
}
