#include "exec/link/listing.h"

#include <libdeflate.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    TRIES = 100,
    RETRY_MICROSECONDS = 1000,
};

uint32_t roce_listing_crc(const struct roce_listing *listing)
{
    size_t skipped = sizeof(listing->crc);

    return libdeflate_crc32(0, (const uint8_t *)listing + skipped,
                            roce_listing_size(listing->count) - skipped);
}

struct roce_listing *roce_listing_read(int file)
{
    for (int i = 0; i < TRIES; i++) {
        struct stat status;

        if (fstat(file, &status))
            return NULL;

        struct roce_listing *listing = calloc(1, roce_listing_size(0) + status.st_size);

        if (!listing || !status.st_size)
            return listing;
        if (pread(file, listing, status.st_size, 0) == status.st_size &&
            roce_listing_size(listing->count) <= (size_t)status.st_size &&
            listing->crc == roce_listing_crc(listing))
            return listing;
        free(listing);
        usleep(RETRY_MICROSECONDS);
    }
    return NULL;
}
