#include "exec/link/settings.h"

#include "base/core.h"
#include "shim/calls.h"
#include "wire/ip.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <time.h>
#include <unistd.h>

enum {
    LINE_BYTES = 2048,
    ITEM_BYTES = 128,
    DEFAULT_RECEIVE_BUFFER = 4 << 20,
    MIN_RECEIVE_BUFFER = 32 << 10,
    MAX_DELAY_SECONDS = 60,
};

int roce_complain(int error, const char *format, ...)
{
    char line[LINE_BYTES];
    va_list arguments;

    va_start(arguments, format);
    /* NOLINTNEXTLINE(clang-analyzer-valist.Uninitialized): it misses va_start after one file */
    vsnprintf(line, sizeof(line), format, arguments);
    va_end(arguments);
    dprintf(STDERR_FILENO, "rocefuzz exec: %s\n", line);
    return error;
}

uint64_t roce_clock(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * ROCE_SECONDS + now.tv_nsec;
}

uint32_t roce_random(void)
{
    uint32_t number;

    if (TEMP_FAILURE_RETRY(getrandom(&number, sizeof(number), 0)) == sizeof(number))
        return number;
    roce_complain(0, "the kernel gives no random numbers: %m");
    abort();
}

static bool parse_number(const char *text, uint64_t least, uint64_t most, uint64_t *value)
{
    char *end;

    errno = 0;
    *value = strtoull(text, &end, 10);
    return isdigit((unsigned char)*text) && !*end && !errno && *value >= least && *value <= most;
}

/* Unlike strtod, this ignores the program's locale. Returns what follows the number, or NULL. */
static const char *parse_decimal(const char *text, double *value)
{
    bool digits = false;
    double unit = 1;

    for (*value = 0; isdigit((unsigned char)*text); text++, digits = true)
        *value = *value * 10 + (*text - '0');
    if (*text == '.')
        for (text++; isdigit((unsigned char)*text); text++, digits = true)
            *value += (*text - '0') * (unit /= 10);
    return digits ? text : NULL;
}

static bool parse_share(const char *text, double *share)
{
    const char *unit = parse_decimal(text, share);

    if (!unit || (*unit && strcmp(unit, "%") != 0))
        return false;
    if (*unit)
        *share /= 100;
    return *share <= 1;
}

static bool parse_duration(const char *text, uint64_t *nanoseconds)
{
    static const struct {
        const char *name;
        uint64_t size;
    } units[] = {{"us", ROCE_MICROSECONDS}, {"ms", ROCE_MILLISECONDS}, {"s", ROCE_SECONDS}};
    double value;
    const char *unit = parse_decimal(text, &value);

    for (size_t i = 0; unit && i < ROCE_COUNT_OF(units); i++) {
        double total = value * (double)units[i].size;

        if (strcmp(unit, units[i].name) == 0 &&
            total <= (double)(MAX_DELAY_SECONDS * ROCE_SECONDS)) {
            *nanoseconds = (uint64_t)total;
            return true;
        }
    }
    return false;
}

static int refuse_call(const char *name)
{
    char known[LINE_BYTES / 2] = "";

    for (size_t i = 0; roce_shim_failable_calls[i]; i++)
        snprintf(known + strlen(known), sizeof(known) - strlen(known), " %s",
                 roce_shim_failable_calls[i]);
    return roce_complain(-EINVAL, "--faults: '%s' is no call that can be failed. These are:%s",
                         name, known);
}

static int parse_failure(char *text, struct roce_faults *faults)
{
    char *colon = strchr(text, ':');
    struct roce_failure failure = {0};

    if (!colon || !parse_number(colon + 1, 1, UINT64_MAX, &failure.ordinal))
        return roce_complain(-EINVAL, "--faults: fail=%s: give CALL:N, counting from 1", text);
    *colon = '\0';
    for (size_t i = 0; roce_shim_failable_calls[i]; i++)
        if (strcmp(text, roce_shim_failable_calls[i]) == 0)
            failure.call = roce_shim_failable_calls[i];
    if (!failure.call)
        return refuse_call(text);
    if (faults->failure_count == ROCE_MAX_FAILURES)
        return roce_complain(-EINVAL, "--faults: at most %d calls can fail", ROCE_MAX_FAILURES);
    faults->failures[faults->failure_count++] = failure;
    return 0;
}

static double *share_named(struct roce_faults *faults, const char *name)
{
    if (strcmp(name, "loss") == 0)
        return &faults->loss;
    if (strcmp(name, "dup") == 0 || strcmp(name, "duplicate") == 0)
        return &faults->duplication;
    return strcmp(name, "reorder") == 0 ? &faults->reordering : NULL;
}

static int parse_fault(char *name, struct roce_faults *faults)
{
    char *value = name + strcspn(name, "=");
    const char *expected;

    if (*value)
        *value++ = '\0';

    double *share = share_named(faults, name);

    if (share)
        expected = parse_share(value, share) ? NULL : "a share from 0% to 100%";
    else if (strcmp(name, "delay") == 0)
        expected = parse_duration(value, &faults->delay) ? NULL : "a time in us, ms or s, to 60s";
    else if (strcmp(name, "seed") == 0)
        expected = parse_number(value, 0, UINT64_MAX, &faults->seed) ? NULL : "a whole number";
    else if (strcmp(name, "fail") == 0)
        return parse_failure(value, faults);
    else
        return roce_complain(
            -EINVAL, "--faults: '%s' is none of loss, dup, reorder, delay, seed and fail", name);
    return expected ? roce_complain(-EINVAL, "--faults: %s=%s: give %s", name, value, expected) : 0;
}

static int parse_faults(const char *text, struct roce_faults *faults)
{
    while (*text) {
        char item[ITEM_BYTES];
        size_t length = strcspn(text, ",");

        if (length >= sizeof(item))
            return roce_complain(-EINVAL, "--faults: '%.20s...' is too long", text);
        memcpy(item, text, length);
        item[length] = '\0';
        if (parse_fault(item, faults))
            return -EINVAL;
        text += length + (text[length] == ',');
    }
    return 0;
}

bool roce_parse_address(const char *text, struct roce_gid *gid)
{
    struct in_addr ipv4;

    if (inet_pton(AF_INET, text, &ipv4) == 1)
        *gid = roce_gid_from_ipv4(ntohl(ipv4.s_addr));
    else if (inet_pton(AF_INET6, text, gid->raw) != 1)
        return false;
    return !roce_gid_is_any(gid) && !roce_gid_is_multicast(gid);
}

bool roce_is_loopback(const struct roce_gid *address)
{
    if (roce_gid_is_ipv4(address))
        return address->raw[ROCE_GID_IPV4_OFFSET] == IN_LOOPBACKNET;
    return memcmp(address->raw, &in6addr_loopback, sizeof(address->raw)) == 0;
}

static int load_number(const char *variable, uint64_t least, uint64_t most, uint64_t *value)
{
    const char *text = getenv(variable);

    if (!text || parse_number(text, least, most, value))
        return 0;
    return roce_complain(-EINVAL, "%s=%s: give a number from %llu to %llu", variable, text,
                         (unsigned long long)least, (unsigned long long)most);
}

static int load_device(struct roce_settings *settings)
{
    const char *profile = getenv(ROCE_PROFILE_VARIABLE);
    const char *interface = getenv(ROCE_INTERFACE_VARIABLE);

    settings->profile = roce_profile_find(profile);
    if (!settings->profile)
        return roce_complain(-EINVAL, "--profile %s: there is no such profile", profile);
    if (interface && *interface && !roce_is_interface_name(interface))
        return roce_complain(-EINVAL, "--interface %s: no interface can have that name", interface);
    settings->interface = interface && *interface ? interface : NULL;
    return 0;
}

int roce_settings_load(struct roce_settings *settings)
{
    const char *address = getenv("ROCEFUZZ_EXEC_ADDR");
    const char *faults = getenv("ROCEFUZZ_EXEC_FAULTS");
    const char *network = getenv("ROCEFUZZ_EXEC_NETWORK");
    uint64_t port = ROCE_UDP_PORT;
    uint64_t buffer = DEFAULT_RECEIVE_BUFFER;

    if (load_number("ROCEFUZZ_EXEC_PORT", 1, UINT16_MAX, &port) ||
        load_number("ROCEFUZZ_RCVBUF", MIN_RECEIVE_BUFFER, INT_MAX / 2, &buffer))
        return -EINVAL;
    *settings =
        (struct roce_settings){.port = port, .user = geteuid(), .receive_buffer = (int)buffer};
    snprintf(settings->network, sizeof(settings->network), "%s", network ? network : "");
    settings->fail_on_leftovers = getenv("ROCEFUZZ_EXEC_FAIL_ON_LEFTOVERS");
    if (!address || !roce_parse_address(address, &settings->address))
        return roce_complain(-EINVAL, "--addr %s: give one address of this host",
                             address ? address : "");
    settings->uses_udp = !network && !roce_is_loopback(&settings->address);
    if (load_device(settings))
        return -EINVAL;
    return faults ? parse_faults(faults, &settings->faults) : 0;
}
