/* Registered memory is not pinned, so the program can give it back while the engine may still use
 * it. We note each part that goes, and it is a finding only if a request then touches it. */
#include "exec/preload/preload.h"

#include <execinfo.h>
#include <malloc.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

enum {
    BUCKETS = 1024,
    GRANULE_SHIFT = 16,
    /* From this size on, an allocator gives a block pages of its own, and unmaps them with it. */
    MAPPED_BLOCK = 128 << 10,
    WORD = sizeof(uint64_t),
};

struct region;

/* A region's place in the bucket of one of the granules that it covers. */
struct link {
    struct link *next;
    struct link **previous;
    struct region *region;
};

struct region {
    struct region *next; /* by handle */
    uint32_t handle;
    uint64_t start;
    uint64_t end;
    struct roce_loss *losses;
    bool reported;
    bool on_demand; /* it then has no range, since its memory may come and go */
    struct link links[];
};

extern size_t __sanitizer_get_allocated_size(const volatile void *memory) __attribute__((weak));
extern int __sanitizer_get_ownership(const volatile void *memory) __attribute__((weak));
extern int __sanitizer_install_malloc_and_free_hooks(void (*)(const volatile void *, size_t),
                                                     void (*)(const volatile void *))
    __attribute__((weak));
extern void *__asan_region_is_poisoned(void *start, size_t length) __attribute__((weak));

extern void AnnotateIgnoreWritesBegin(const char *file, int line) __attribute__((weak));
extern void AnnotateIgnoreWritesEnd(const char *file, int line) __attribute__((weak));

/* Our own notes must not pass through our free, which may belong to another malloc. */
extern void *__libc_malloc(size_t size);
extern void __libc_free(void *memory);

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic size_t region_count;
static struct region *by_handle[BUCKETS];
static struct link *by_address[BUCKETS];

void roce_regions_lock(void)
{
    pthread_mutex_lock(&lock);
}

void roce_regions_unlock(void)
{
    pthread_mutex_unlock(&lock);
}

static size_t granules(uint64_t start, uint64_t end)
{
    uint64_t count = ((end - 1) >> GRANULE_SHIFT) - (start >> GRANULE_SHIFT) + 1;

    return count < BUCKETS ? count : BUCKETS;
}

static struct link **bucket(uint64_t start, size_t granule)
{
    return &by_address[((start >> GRANULE_SHIFT) + granule) % BUCKETS];
}

static const struct roce_loss *find_loss(const struct region *region, uint64_t start, uint64_t end)
{
    for (const struct roce_loss *loss = region->losses; loss; loss = loss->next)
        if (loss->start < end && start < loss->end)
            return loss;
    return NULL;
}

/* A region may well cover small blocks that come and go: registration caches round to pages. Only
 * a block that holds all of the region takes it along. */
static void note_loss(struct region *region, const struct roce_loss *loss)
{
    bool whole = loss->start <= region->start && region->end <= loss->end;
    bool pages_go = loss->unmapped || loss->end - loss->start >= MAPPED_BLOCK;

    if (!whole && !(pages_go && loss->start < region->end && region->start < loss->end))
        return;

    const struct roce_loss *known = find_loss(region, loss->start, loss->end);

    if (known && known->start <= loss->start && loss->end <= known->end)
        return;

    struct roce_loss *copy = __libc_malloc(sizeof(*copy));

    if (!copy)
        return;
    *copy = *loss;
    copy->depth = backtrace(copy->stack, ROCE_STACK_DEPTH);
    copy->next = region->losses;
    region->losses = copy;
}

static bool is_watching(void)
{
    return atomic_load_explicit(&region_count, memory_order_relaxed) && !roce_inside;
}

static void give_back(const volatile void *memory, size_t length, bool unmapped)
{
    uint64_t start = (uintptr_t)memory;
    struct roce_loss loss;

    if (!length || start + length < start)
        return;
    loss = (struct roce_loss){.start = start, .end = start + length, .unmapped = unmapped};
    for (size_t i = 0, count = granules(start, loss.end); i < count; i++) {
        if (!__atomic_load_n(bucket(start, i), __ATOMIC_RELAXED))
            continue;

        struct roce_visit visit = roce_visit_begin();

        roce_regions_lock();
        for (const struct link *link = *bucket(start, i); link; link = link->next)
            note_loss(link->region, &loss);
        roce_regions_unlock();
        roce_visit_end(visit);
    }
}

static void on_sanitizer_malloc(const volatile void *memory, size_t size)
{
    (void)memory;
    (void)size;
}

static void on_sanitizer_free(const volatile void *memory)
{
    if (is_watching() && __sanitizer_get_ownership(memory))
        give_back(memory, __sanitizer_get_allocated_size(memory), false);
}

/* A sanitizer's free may come before ours, and its operator delete never calls free. */
static void hook_sanitizer(void)
{
    if (__sanitizer_install_malloc_and_free_hooks)
        __sanitizer_install_malloc_and_free_hooks(on_sanitizer_malloc, on_sanitizer_free);
}

static size_t watched_size(void *memory)
{
    return memory && is_watching() && !roce_program_is_sanitized() ? malloc_usable_size(memory) : 0;
}

ROCE_EXPORT void free(void *memory)
{
    static __thread bool looking_up __attribute__((tls_model("initial-exec")));
    static void *next;

    /* dlsym may free an old error message, which then has to leak. */
    if (!__atomic_load_n(&next, __ATOMIC_RELAXED)) {
        if (looking_up)
            return;
        looking_up = true;
        roce_next(&next, "free");
        looking_up = false;
    }
    give_back(memory, watched_size(memory), false);
    ((__typeof__(&free))next)(memory);
}

ROCE_EXPORT void *realloc(void *memory, size_t size)
{
    size_t old_size = watched_size(memory);
    void *moved = ROCE_NEXT(realloc)(memory, size);

    if (moved != memory && (moved || !size))
        give_back(memory, old_size, false);
    return moved;
}

ROCE_ALIAS(cfree, free);

static size_t in_whole_pages(size_t length)
{
    size_t page = sysconf(_SC_PAGESIZE);

    return (length + page - 1) & ~(page - 1);
}

ROCE_EXPORT int munmap(void *start, size_t length)
{
    if (is_watching() && in_whole_pages((uintptr_t)start) == (uintptr_t)start)
        give_back(start, in_whole_pages(length), true);
    return ROCE_NEXT(munmap)(start, length);
}

ROCE_EXPORT void *mremap(void *start, size_t old_length, size_t length, int flags, ...)
{
    va_list rest;

    va_start(rest, flags);

    /* NOLINTNEXTLINE(clang-analyzer-valist.Uninitialized): it misses va_start after one file */
    void *wanted = flags & MREMAP_FIXED ? va_arg(rest, void *) : NULL;
    void *moved = ROCE_NEXT(mremap)(start, old_length, length, flags, wanted);
    size_t kept = moved == start ? in_whole_pages(length) : 0;

    va_end(rest);
    if (moved != MAP_FAILED && is_watching() && kept < in_whole_pages(old_length))
        give_back((char *)start + kept, in_whole_pages(old_length) - kept, true);
    return moved;
}

void roce_watch(uint32_t handle, uint64_t address, uint64_t length, bool on_demand)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    size_t count = length && !on_demand ? granules(address, address + length) : 0;
    struct region *region = __libc_malloc(sizeof(*region) + count * sizeof(struct link));

    if (!region)
        return;
    pthread_once(&once, hook_sanitizer);
    roce_regions_lock();
    *region = (struct region){.next = by_handle[handle % BUCKETS],
                              .handle = handle,
                              .start = address,
                              .end = on_demand ? address : address + length,
                              .on_demand = on_demand};
    by_handle[handle % BUCKETS] = region;
    for (size_t i = 0; i < count; i++) {
        struct link **head = bucket(address, i);

        region->links[i] = (struct link){*head, head, region};
        if (*head)
            (*head)->previous = &region->links[i].next;
        __atomic_store_n(head, &region->links[i], __ATOMIC_RELAXED);
    }
    region_count++;
    roce_regions_unlock();
}

static struct region **find_region(uint32_t handle)
{
    struct region **place = &by_handle[handle % BUCKETS];

    while (*place && (*place)->handle != handle)
        place = &(*place)->next;
    return place;
}

static void free_region(struct region *region)
{
    size_t count = region->end > region->start ? granules(region->start, region->end) : 0;

    for (const struct link *link = region->links; link < region->links + count; link++) {
        __atomic_store_n(link->previous, link->next, __ATOMIC_RELAXED);
        if (link->next)
            link->next->previous = link->previous;
    }
    for (struct roce_loss *loss = region->losses, *next; loss; loss = next) {
        next = loss->next;
        __libc_free(loss);
    }
    __libc_free(region);
    region_count--;
}

void roce_unwatch(uint32_t handle)
{
    roce_regions_lock();

    struct region **place = find_region(handle);
    struct region *region = *place;

    if (region) {
        *place = region->next;
        free_region(region);
    }
    roce_regions_unlock();
}

static void *memory_of(const struct roce_memory_access *access)
{
    return (void *)(uintptr_t)access->address; /* NOLINT(performance-no-int-to-ptr) */
}

/* The kernel pages it in, or fails where the process would crash. */
static int copy_on_demand(const struct roce_memory_access *access, void *bytes, bool writing)
{
    struct iovec ours = {bytes, access->length};
    struct iovec theirs = {memory_of(access), access->length};
    ssize_t copied =
        (writing ? process_vm_writev : process_vm_readv)(getpid(), &ours, 1, &theirs, 1, 0);

    return copied == access->length ? 0 : -EFAULT;
}

static int check(struct region *region, const struct roce_memory_access *access, bool writing)
{
    if (!region)
        return 0;

    const struct roce_loss *loss =
        find_loss(region, access->address, access->address + access->length);

    if (!loss && !(__asan_region_is_poisoned &&
                   __asan_region_is_poisoned(memory_of(access), access->length)))
        return 0;
    if (!region->reported)
        roce_report(access, writing, region->start, region->end, loss);
    region->reported = true;
    return -EFAULT;
}

static void copy_pinned(const struct roce_memory_access *access, void *bytes, bool writing)
{
    /* Programs watch the end of a buffer to learn that all of it has come. */
    size_t tail = access->length < WORD ? access->length : WORD;
    size_t body = access->length - tail;

    if (!writing) {
        memcpy(bytes, memory_of(access), access->length);
        return;
    }
    memcpy(memory_of(access), bytes, body);
    atomic_thread_fence(memory_order_release);
    memcpy((char *)memory_of(access) + body, (const char *)bytes + body, tail);
}

/* The lock is held during a copy, so that the memory cannot go in the middle of it. TSan must not
 * see the copy, as it sees no NIC's: it cannot know that completions and messages order it. */
static int copy(const struct roce_memory_access *access, void *bytes, bool writing)
{
    int error;

    roce_regions_lock();
    if (AnnotateIgnoreWritesBegin)
        AnnotateIgnoreWritesBegin(__FILE__, __LINE__);

    struct region *region = *find_region(access->region);

    if (region && region->on_demand)
        error = copy_on_demand(access, bytes, writing);
    else if (!(error = check(region, access, writing)))
        copy_pinned(access, bytes, writing);
    if (AnnotateIgnoreWritesEnd)
        AnnotateIgnoreWritesEnd(__FILE__, __LINE__);
    roce_regions_unlock();
    return error;
}

int roce_copy_from(const struct roce_memory_access *access, void *bytes)
{
    return copy(access, bytes, false);
}

int roce_copy_to(const struct roce_memory_access *access, const void *bytes)
{
    return copy(access, (void *)bytes, true);
}
