/* Taking a process over. The linker has this run before all other constructors. */
#include "verbs/spawned/preload/preload.h"

#include <elf.h>
#include <sys/mman.h>
#include <unistd.h>

struct rf_pl_process rf_pl;
__thread struct rf_pl_self rf_pl_self;

static void *map(int fd, size_t size)
{
    long memory =
        RF_PL_KERNEL(SYS_mmap, 0, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_NORESERVE, fd, 0);

    rf_pl_require(memory, "map the memory that it shares with the target");
    RF_PL_KERNEL(SYS_close, fd);
    return RF_PL_AS(void, memory);
}

void rf_pl_require(long result, const char *what)
{
    char text[PATH_MAX] = "a program cannot ";

    if (result >= 0)
        return;
    rf_pl_append(rf_pl_append_number(rf_pl_append(rf_pl_append(text, what), ": errno "), -result),
                 "\n");
    RF_PL_KERNEL(SYS_write, STDERR_FILENO, text, strlen(text));
    RF_PL_KERNEL(SYS_exit_group, 1);
}

__attribute__((constructor)) static void take_over(int count, char **arguments, char **variables)
{
    const void *vdso = NULL;

    (void)count, (void)arguments;
    while (*variables)
        variables++;
    for (const Elf64_auxv_t *entry = (const void *)(variables + 1); entry->a_type != AT_NULL;
         entry++) {
        if (entry->a_type == AT_SYSINFO_EHDR)
            vdso = RF_PL_AS(void, entry->a_un.a_val);
    }
    rf_pl.shared = map(RF_SP_SHARED_FD, RF_SP_RINGS_AT + RF_SP_RINGS_BYTES);
    rf_pl.common = map(RF_SP_COUNTERS_FD, sizeof(*rf_pl.common));
    rf_pl.latest.served_fds[0] = 1 << STDIN_FILENO | 1 << STDOUT_FILENO | 1 << STDERR_FILENO;
    rf_pl.latest.now = RF_VB_START_TIME;
    rf_pl_require(RF_PL_KERNEL(SYS_chdir, rf_pl.shared->settings.folder),
                  "enter its working folder");
    rf_pl_note_cpus();
    rf_pl_adopt_main_thread(variables);
    rf_pl_meet_sanitizer();
    rf_pl_take_over_signals();
    rf_pl_take_over_clocks(vdso);
    rf_pl_settle_in();
    rf_pl_install_filter();
}
