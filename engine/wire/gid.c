#include "wire/ip.h"

#include "base/bytes.h"

static const uint8_t ipv4_prefix[ROCE_GID_IPV4_OFFSET] = {[10] = 0xff, [11] = 0xff};

struct roce_gid roce_gid_from_ipv4(uint32_t address)
{
    struct roce_gid gid;

    memcpy(gid.raw, ipv4_prefix, sizeof(ipv4_prefix));
    roce_store32(gid.raw + ROCE_GID_IPV4_OFFSET, address);
    return gid;
}

/* These compare words, because a fuzzer's memcmp is slow and they run for every packet. */

bool roce_gid_is_ipv4(const struct roce_gid *gid)
{
    return roce_load64(gid->raw) == 0 && roce_load32(gid->raw + 8) == roce_load32(ipv4_prefix + 8);
}

bool roce_gid_is_multicast(const struct roce_gid *gid)
{
    if (roce_gid_is_ipv4(gid))
        return (gid->raw[ROCE_GID_IPV4_OFFSET] & 0xf0) == 0xe0;
    return gid->raw[0] == 0xff;
}

bool roce_gid_is_any(const struct roce_gid *gid)
{
    if (roce_gid_is_ipv4(gid))
        return roce_load32(gid->raw + ROCE_GID_IPV4_OFFSET) == 0;
    return (roce_load64(gid->raw) | roce_load64(gid->raw + 8)) == 0;
}

bool roce_gid_equal(const struct roce_gid *a, const struct roce_gid *b)
{
    return roce_load64(a->raw + 8) == roce_load64(b->raw + 8) &&
           roce_load64(a->raw) == roce_load64(b->raw);
}
