/* The engine's memory. Full packets come and go in bursts, after each of which the C library would
 * give their pages back to the kernel. So we keep their blocks, unless ASan is to check them. */
#include "exec/node/node.h"

#include <malloc.h>
#include <stdlib.h>

enum {
    SMALLEST_KEPT = 4096,
    BLOCK_BYTES = ROCE_PACKET_ROOM + 256,
    ROUNDING = 64, /* more than malloc adds */
};

#if __has_feature(address_sanitizer)
static const bool keeps_blocks = false;
#else
static const bool keeps_blocks = true;
#endif

void *roce_node_allocate(void *context, size_t size)
{
    struct roce_node *node = context;

    if (!keeps_blocks || size < SMALLEST_KEPT || size > BLOCK_BYTES)
        return malloc(size);
    return node->spare_count ? node->spare_blocks[--node->spare_count] : malloc(BLOCK_BYTES);
}

void roce_node_free(void *context, void *memory)
{
    struct roce_node *node = context;

    if (keeps_blocks && node->spare_count < ROCE_COUNT_OF(node->spare_blocks) &&
        malloc_usable_size(memory) - BLOCK_BYTES < ROUNDING)
        node->spare_blocks[node->spare_count++] = memory;
    else
        free(memory);
}
