/* A side's descriptors. None is the kernel's, so a run makes no system call for them. */
#ifndef RF_VERBS_FILES_H
#define RF_VERBS_FILES_H

#include "verbs/backend.h"
#include "verbs/text.h"

#include <poll.h>
#include <sys/types.h>

struct rf_vb_file;

/* All are optional. Reading and writing fail with -EAGAIN where they would block. */
struct rf_vb_file_type {
    ssize_t (*read)(struct rf_vb_file *file, void *bytes, size_t length, bool peek);
    ssize_t (*write)(struct rf_vb_file *file, const void *bytes, size_t length);
    void (*close)(struct rf_vb_file *file);
    const char *waiting_call; /* the library's call that blocks on it */
};

/* The start of each type's struct. The run owns it. */
struct rf_vb_file {
    const struct rf_vb_file_type *type;
    struct rf_vb_side *side;
    int fd; /* 0 while it has none */
    bool nonblocking;
    bool uncounted;   /* its reads and writes are no fault points */
    unsigned copies;  /* further descriptors for it */
    short events;     /* as poll gives them */
    uint64_t changes; /* counts the edges */
    uint64_t timeout; /* of a blocking read */
    const char *noun;

    /* Of one that must not be left open: the library's call that closes it, and its origin. */
    const char *destructor;
    struct rf_vb_stack made;
    struct rf_vb_failed_destroy *last_destroy; /* NULL unless that has failed */
};

extern const struct rf_vb_file_type rf_vb_verbs_file;

/* files.c */

/* A zeroed struct of this size, with no descriptor yet. */
void *rf_vb_file_create(struct rf_vb_side *side, const struct rf_vb_file_type *type, size_t size,
                        const char *noun);
/* Returns its descriptor, or -EMFILE. */
int rf_vb_file_install(struct rf_vb_file *file);
/* NULL unless it is one of the side's open descriptors. */
struct rf_vb_file *rf_vb_file(const struct rf_vb_side *side, int fd);
int rf_vb_file_close(struct rf_vb_side *side, int fd);
/* Gives the file of `fd` the lowest free descriptor from `least` on too, and returns that. */
int rf_vb_file_copy(struct rf_vb_side *side, int fd, int least);
/* Says what the file is ready for now, and makes that an edge. */
void rf_vb_file_set(struct rf_vb_file *file, short events);

/* Waits until the file is readable. Fails with -EAGAIN if it may not, or no longer. */
int rf_vb_file_wait(struct rf_vb_task *task, struct rf_vb_file *file, const char *call,
                    bool nonblocking);
/* These block as the descriptor, and the flags of recv and send, say. */
ssize_t rf_vb_file_read(struct rf_vb_task *task, int fd, void *bytes, size_t length, int flags);
ssize_t rf_vb_file_write(struct rf_vb_task *task, int fd, const void *bytes, size_t length);

static inline bool rf_vb_is_real_fd(const struct rf_vb_side *side, int fd)
{
    return side->real_fds && (side->real_fds[fd / 64] >> fd % 64 & 1);
}

/* Whether a call is a task's, and for a descriptor of its side, open or not. */
static inline bool rf_vb_serves(const struct rf_vb_task *task, int fd)
{
    return task && fd >= rf_vb_first_fd && fd < rf_vb_first_fd + RF_VB_MAX_FILES &&
           !rf_vb_is_real_fd(task->side, fd);
}

/* streams.c: an end of a socket or a pipe. */

struct rf_vb_file *rf_vb_stream_create(struct rf_vb_side *side);
void rf_vb_stream_join(struct rf_vb_file *one, struct rf_vb_file *other);

/* libc/random.c: /dev/urandom and /dev/random. Opening returns a descriptor. */

int rf_vb_random_open(struct rf_vb_side *side);

/* sysfs.c: the paths under /sys and /dev by which rdma-core finds the device. */

/* In these, a relative path lies in the folder `at`, as for openat. */
bool rf_vb_serves_path(const struct rf_vb_task *task, int at, const char *path);
int rf_vb_sysfs_open(struct rf_vb_task *task, int at, const char *path);
/* The type bits of st_mode. */
int rf_vb_sysfs_kind(const struct rf_vb_side *side, int at, const char *path);
bool rf_vb_sysfs_is_folder(const struct rf_vb_file *file);
/* The next entry of an open folder, or NULL. The run owns it. */
struct dirent *rf_vb_sysfs_next(struct rf_vb_file *folder);
void rf_vb_sysfs_rewind(struct rf_vb_file *folder);

#endif
