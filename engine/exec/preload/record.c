/* How a process makes its `rocefuzz exec` fail. The command's record has a line "0 NAME" for each
 * reason, and is mapped when the engine is loaded. Marking a line is then a store, which no full
 * disk, limit on descriptors, or change of user or environment can prevent. */
#include "exec/preload/preload.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    LINE_BYTES = 128,
    SLOT_BYTES = 8192, /* for a stack; the marks take the room of the first */
};

static char *record;
static size_t record_size;

int roce_record_open(void)
{
    const char *path = getenv("ROCEFUZZ_EXEC_FINDINGS");
    int fd = path ? open(path, O_RDWR | O_CLOEXEC) : -1;

    /* A child may outlive the command, and then nobody is left to tell. */
    if (fd < 0)
        return path && errno != ENOENT ? -errno : 0;

    off_t size = lseek(fd, 0, SEEK_END);
    void *start = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    int error = start == MAP_FAILED ? -errno : 0;

    close(fd);
    if (!error) {
        record = start;
        record_size = size;
    }
    return error;
}

static volatile char *find_mark(const char *name)
{
    char line[LINE_BYTES];
    char *found = memmem(record, record_size, line, snprintf(line, sizeof(line), " %s\n", name));

    if (!found) /* the command is of another build, and must not pass the run */
        abort();
    return found - 1;
}

void roce_fail_run(const char *name)
{
    if (record)
        *find_mark(name) = '1';
}

/* The command gives room for stacks if it may let a finding pass by its function. */
void roce_fail_run_at(const char *name, const char *stack)
{
    char text[SLOT_BYTES];

    snprintf(text, sizeof(text), "+%s\n%s", name, stack);
    for (size_t at = SLOT_BYTES; at < record_size; at += SLOT_BYTES) {
        char unused = '\0';

        if (__atomic_compare_exchange_n(record + at, &unused, '+', false, __ATOMIC_RELAXED,
                                        __ATOMIC_RELAXED))
            memcpy(record + at, text, strlen(text));
        if (strcmp(record + at, text) == 0)
            return;
    }
    roce_fail_run(name);
}

bool roce_has_failed(const char *name)
{
    return record && *find_mark(name) == '1';
}
