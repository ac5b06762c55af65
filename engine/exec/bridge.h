/* What the two libraries of `rocefuzz exec` call of each other. The preloaded one is small and has
 * no sanitizer. It loads the other, which holds the engine, when a program opens the device. */
#ifndef ROCE_EXEC_BRIDGE_H
#define ROCE_EXEC_BRIDGE_H

#include "uverbs/uverbs.h"

#define ROCE_EXPORT __attribute__((visibility("default")))

/* Marks the memfd behind a verbs file: sticky, and for its owner to read and write. */
#define ROCE_VERBS_FILE_MODE 01600

enum {
    ROCE_STACK_DEPTH = 24,
};

struct roce_stack {
    int depth;
    void *frames[ROCE_STACK_DEPTH];
};

/* The preloaded library's side. */
struct roce_services {
    /* Sends the program's calls on this descriptor to the engine; or -EMFILE. */
    int (*claim_file)(int fd);
    /* Lets the calling thread's calls of the C library pass untouched from now on. */
    void (*adopt_thread)(void);

    /* Registered memory, by the region's handle. Without memory to watch it, a region goes
     * unchecked. A copy fails with -EFAULT, and reports a finding, if the memory is gone. In a
     * region that is paged on demand, that is no finding. */
    void (*watch)(uint32_t region, uint64_t address, uint64_t length, bool on_demand);
    void (*unwatch)(uint32_t region);
    int (*copy_from)(const struct roce_memory_access *access, void *bytes);
    int (*copy_to)(const struct roce_memory_access *access, const void *bytes);

    /* Prints a finding, once for each stack, and fails the run. The name must be static, and `call`
     * may be NULL. */
    void (*report)(const char *name, const char *text, const struct roce_stack *call);
    /* The stack of the program's call of rdma-core that is under way. */
    void (*trace_call)(struct roce_stack *call);
    /* Fails the run for a reason that the command knows by this name, and prints nothing; and tells
     * whether any process of the run has done so. */
    void (*fail_run)(const char *name);
    bool (*has_failed)(const char *name);
    /* The calling thread has destroyed an object, and the library may now wait. */
    void (*destroyed)(const struct roce_uverbs_object *object, const char *noun, const char *call);
};

/* The engine's side. Any thread may call; failures are negative errnos, and none blocks. */
struct roce_calls {
    int (*open)(enum roce_file_kind kind, int *fd);
    void (*close)(int fd); /* the caller then closes the descriptor */
    int (*write)(int fd, const void *bytes, size_t length);
    int (*read)(int fd, void *bytes, size_t *length);

    /* For the calls of libibverbs that make no command. */
    int (*admit)(const char *call);
    void (*polled)(bool found); /* if nothing was found, the thread does the engine's work */
    uint32_t (*completions)(uint32_t cq_handle);
    void (*posted_receive)(int fd, uint32_t qp_handle);
    void (*send_refused)(uint32_t qp_handle, const char *call, uint64_t wr_id);
    /* Checks a scatter entry of ibv_advise_mr, and with `fault` brings its pages in. */
    int (*prefetch)(uint32_t pd_handle, const struct roce_sge *entry, bool writing, bool fault);

    void (*before_fork)(void);
    void (*after_fork)(bool in_child);
    void (*finish)(void); /* sends what is still held, as the process exits */
};

/* The engine library's one symbol. The services must outlive the process's use of the device. */
ROCE_EXPORT const struct roce_calls *roce_exec_start(const struct roce_services *services);

#endif
