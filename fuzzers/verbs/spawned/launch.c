/* Starting a program, with our library preloaded, and what all the processes share. */
#include "verbs/profile.h"
#include "verbs/spawned/spawned.h"
#include "verbs/text.h"

#include <fcntl.h>
#include <ftw.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/personality.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum {
    FIRST_PID = 1000,
    FIRST_SPARE_FD = 10,
    CANNOT_START = 127,
    WALK_DESCRIPTORS = 16,
    LOOP_MS_FOR_A_SECOND_OF_TIMEOUT = 400,
    RUNS_ON_ONE_CORE = 64,
};

/* The library is part of the target's file, so that the target can be copied by itself. */
__asm__(".section .rodata\n"
        "rf_sp_library: .incbin \"" RF_SP_LIBRARY "\"\n"
        "rf_sp_library_end:\n"
        ".previous");
extern const char rf_sp_library[], rf_sp_library_end[];

void __sanitizer_cov_8bit_counters_init(uint8_t *start, uint8_t *end);
void __sanitizer_cov_pcs_init(const uintptr_t *start, const uintptr_t *end);

static int library_fd, common_fd, shared_fds[RF_MAX_NODES];
static char folder[PATH_MAX];
static cpu_set_t allowed_cpus;

__attribute__((noreturn)) static void fail(const char *what)
{
    char text[2 * PATH_MAX];

    snprintf(text, sizeof(text), "cannot %s: %s", what, strerror(errno));
    rf_fatal(text);
}

static int make_file(size_t size)
{
    int low = memfd_create("rocefuzz", MFD_CLOEXEC);
    int fd = fcntl(low, F_DUPFD_CLOEXEC, FIRST_SPARE_FD);

    if (fd < 0 || ftruncate(fd, (off_t)size) || close(low))
        fail("make memory to share with the programs");
    return fd;
}

static void *share(size_t size, int *fd)
{
    *fd = make_file(size);

    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_NORESERVE, *fd, 0);

    if (memory == MAP_FAILED)
        fail("map the memory that is shared with the programs");
    return memory;
}

/* libFuzzer counts edges only for counters that have addresses of code, so they get made-up ones.
 */
static void announce_counters(uint8_t *counters)
{
    static uintptr_t places[RF_SP_COUNTERS][2];

    for (size_t i = 0; i < RF_SP_COUNTERS; i++)
        places[i][0] = i + 1;
    __sanitizer_cov_8bit_counters_init(counters, counters + RF_SP_COUNTERS);
    __sanitizer_cov_pcs_init((const uintptr_t *)places,
                             (const uintptr_t *)(places + RF_SP_COUNTERS));
}

static const char *profile_folder(void)
{
    return getenv("ROCEFUZZ_PROFILES");
}

bool rf_sp_writes_profiles(void)
{
    return profile_folder();
}

void rf_sp_prepare_launch(void)
{
    const char *parent = getenv("TMPDIR");
    size_t size = rf_sp_library_end - rf_sp_library;
    char name[PATH_MAX];

    library_fd = make_file(0);
    if (write(library_fd, rf_sp_library, size) != (ssize_t)size)
        fail("unpack the library for the programs");
    rf_sp_target.common = share(sizeof(struct rf_sp_common), &common_fd);
    announce_counters(rf_sp_target.common->counters);
    sched_getaffinity(0, sizeof(allowed_cpus), &allowed_cpus);
    for (unsigned node = 0; node < rf_sp_target.program_count; node++)
        rf_sp_target.programs[node].shared =
            share(RF_SP_RINGS_AT + RF_SP_RINGS_BYTES, &shared_fds[node]);
    if (getenv("ROCEFUZZ_DESCRIBE"))
        return;
    snprintf(name, sizeof(name), "%s/rocefuzz-run-XXXXXX", parent && *parent ? parent : "/tmp");
    if (!mkdtemp(name) || !realpath(name, folder))
        fail("make a working folder for the programs in TMPDIR");
    atexit(rf_sp_remove_folder);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)status, (void)type;
    return walk->level ? remove(path) : 0;
}

void rf_sp_empty_folder(void)
{
    if (nftw(folder, remove_entry, WALK_DESCRIPTORS, FTW_DEPTH | FTW_PHYS | FTW_MOUNT))
        fail("empty the programs' working folder");
}

void rf_sp_remove_folder(void)
{
    nftw(folder, remove_entry, WALK_DESCRIPTORS, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
    rmdir(folder);
}

/* To wake a process on another core takes many times as long. Now and then the kernel gets the
 * chance to move us to a core that is idle. */
void rf_sp_choose_cpu(void)
{
    static unsigned runs;
    cpu_set_t one = {0};

    if (runs++ % RUNS_ON_ONE_CORE)
        return;
    sched_setaffinity(0, sizeof(allowed_cpus), &allowed_cpus);
    nanosleep(&(struct timespec){0, 1}, NULL);

    int cpu = sched_getcpu();

    CPU_SET(cpu, &one);
    if (sched_setaffinity(0, sizeof(one), &one))
        cpu = -1;
    for (unsigned node = 0; node < rf_sp_target.program_count; node++)
        rf_sp_target.programs[node].shared->cpu = cpu;
}

static void extend(const char *name, const char *separator, const char *before, const char *after)
{
    const char *old = getenv(name);
    char *value;

    if (asprintf(&value, "%s%s%s%s%s", before, separator, old ? old : "", separator, after) >= 0)
        setenv(name, value, true);
}

/* The target symbolizes nothing, and decides itself when to look for leaks. */
static void set_variables(const struct rf_sp_program *program, pid_t target)
{
    static const char *const common =
        "symbolize=0:log_path=stderr:color=never:print_summary=1:"
        "stack_trace_format=DEFAULT:leak_check_at_exit=0:handle_abort=0";
    char text[PATH_MAX];

    unsetenv("LD_PRELOAD");
    for (char **variable = program->variables; *variable; variable++)
        putenv(*variable);
    /* The length of the environment decides the addresses on the stack. */
    int padding = (int)strlen("4194304") - snprintf(NULL, 0, "%d", target);

    snprintf(text, sizeof(text), "/proc/%.*s%d/fd/%d", padding, "///////", target, library_fd);
    extend("LD_PRELOAD", " ", text, "");
    extend("ASAN_OPTIONS", ":",
           "detect_stack_use_after_return=1:quarantine_size_mb=8:detect_odr_violation=0",
           "verify_asan_link_order=0:allocator_release_to_os_interval_ms=-1:halt_on_error=1");
    extend("ASAN_OPTIONS", ":", "", common);
    extend("LSAN_OPTIONS", ":", "", common);
    extend("UBSAN_OPTIONS", ":", "", common);
    extend("UBSAN_OPTIONS", ":", "", "print_stacktrace=1:halt_on_error=0");
    setenv("PWD", folder, true);
    if (profile_folder()) {
        snprintf(text, sizeof(text), "%s/%%m.profraw", profile_folder());
        setenv("LLVM_PROFILE_FILE", text, true);
    }
}

__attribute__((noreturn)) static void become(const struct rf_sp_program *program, pid_t target)
{
    sigset_t all;

    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); /* a set-user-ID program would ignore the library */
    personality(personality(UINT_MAX) | ADDR_NO_RANDOMIZE);
    sched_setaffinity(0, sizeof(allowed_cpus), &allowed_cpus);
    set_variables(program, target);
    if (getppid() == target && !chdir(rf_sp_target.origin) &&
        dup2(shared_fds[program->node], RF_SP_SHARED_FD) >= 0 &&
        dup2(common_fd, RF_SP_COUNTERS_FD) >= 0) {
        for (int fd = RF_SP_COUNTERS_FD + 1; fd < FD_SETSIZE; fd++)
            syscall(SYS_close, fd);
        execv(program->path, program->arguments);
    }
    dprintf(STDERR_FILENO, "cannot start %s: %s\n", program->path, strerror(errno));
    _exit(CANNOT_START);
}

pid_t rf_sp_launch(const struct rf_sp_program *program)
{
    struct rf_sp_settings *settings = &program->shared->settings;

    *settings = (struct rf_sp_settings){
        .node = program->node,
        .target = getpid(),
        .pid = FIRST_PID * ((pid_t)program->node + 1),
        .longest_loop = (rf_sp_target.timeout ? rf_sp_target.timeout : UINT16_MAX) *
                        LOOP_MS_FOR_A_SECOND_OF_TIMEOUT,
        .most_memory = rf_sp_target.rss_limit,
        .may_be_debugged = getenv("ROCEFUZZ_HOLD"),
    };
    snprintf(settings->interface, sizeof(settings->interface), "%s", rf_vb_interface());
    snprintf(settings->origin, sizeof(settings->origin), "%s", rf_sp_target.origin);
    snprintf(settings->folder, sizeof(settings->folder), "%s", folder);
    if (profile_folder())
        snprintf(settings->modules_file, sizeof(settings->modules_file), "%s/modules",
                 profile_folder());

    pid_t pid = fork();

    if (pid < 0)
        fail("start a process");
    if (!pid)
        become(program, settings->target);
    return pid;
}
