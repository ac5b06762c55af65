/* Randomness, the same in each run: code draws its first PSN from it. */
#include "verbs/files.h"
#include "verbs/libc/real.h"
#include "verbs/text.h"

#include <internal/splitmix64.h>
#include <stdlib.h>
#include <sys/random.h>
#include <unistd.h>

/* The C library has these from 2.36 on. */
void arc4random_buf(void *bytes, size_t length);
uint32_t arc4random(void);
uint32_t arc4random_uniform(uint32_t limit);

static ssize_t draw(struct rf_vb_side *side, void *bytes, size_t length)
{
    for (size_t i = 0; i < length; i++)
        ((uint8_t *)bytes)[i] = (uint8_t)splitmix64(side->random);
    return (ssize_t)length;
}

ssize_t getrandom(void *bytes, size_t length, unsigned flags)
{
    RF_VB_CALL(task);

    return task ? draw(task->side, bytes, length) : RF_VB_REAL(getrandom)(bytes, length, flags);
}

int getentropy(void *bytes, size_t length)
{
    if (!rf_vb_caller)
        return RF_VB_REAL(getentropy)(bytes, length);
    draw(rf_vb_caller->side, bytes, length);
    return 0;
}

RF_VB_REPLACEABLE void arc4random_buf(void *bytes, size_t length)
{
    enum {
        MOST = 256, /* that getentropy gives at once */
    };

    for (size_t done = 0; done < length; done += MOST) {
        if (getentropy((char *)bytes + done, length - done < MOST ? length - done : MOST))
            abort();
    }
}

RF_VB_REPLACEABLE uint32_t arc4random(void)
{
    uint32_t value;

    arc4random_buf(&value, sizeof(value));
    return value;
}

RF_VB_REPLACEABLE uint32_t arc4random_uniform(uint32_t limit)
{
    uint64_t value;

    arc4random_buf(&value, sizeof(value));
    return limit ? value % limit : 0;
}

/* libstdc++'s std::random_device asks the processor. The linker sends its draws here. */
__attribute__((weak)) unsigned __real__ZNSt13random_device9_M_getvalEv(void *device);
unsigned __wrap__ZNSt13random_device9_M_getvalEv(void *device);

unsigned __wrap__ZNSt13random_device9_M_getvalEv(void *device)
{
    return rf_vb_caller ? (unsigned)splitmix64(rf_vb_caller->side->random)
                        : __real__ZNSt13random_device9_M_getvalEv(device);
}

static ssize_t read_file(struct rf_vb_file *file, void *bytes, size_t length, bool peek)
{
    return peek ? -ENOTSOCK : draw(file->side, bytes, length);
}

int rf_vb_random_open(struct rf_vb_side *side)
{
    static const struct rf_vb_file_type type = {.read = read_file};
    struct rf_vb_file *file = rf_vb_file_create(side, &type, sizeof(*file), "random device");

    file->uncounted = true;
    file->events = POLLIN;
    return rf_vb_file_install(file);
}
