/* Preloaded into a program, this prints the CPU seconds that it takes merely to fork it. */
#include <dlfcn.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    FORKS = 500,
};

typedef int start_function(void *main, int count, char **words, void *init, void *fini,
                           void *loader_fini, void *stack_end);

start_function __libc_start_main;

static double seconds_of(int who)
{
    struct rusage used;

    getrusage(who, &used);
    return (double)(used.ru_utime.tv_sec + used.ru_stime.tv_sec) +
           (double)(used.ru_utime.tv_usec + used.ru_stime.tv_usec) / 1e6;
}

static int measure(void)
{
    double before = seconds_of(RUSAGE_SELF);

    for (int i = 0; i < FORKS; i++) {
        if (syscall(SYS_fork) == 0)
            syscall(SYS_exit_group, 0);
        wait(NULL);
    }
    printf("%g\n", (seconds_of(RUSAGE_SELF) - before + seconds_of(RUSAGE_CHILDREN)) / FORKS);
    return 0;
}

int __libc_start_main(void *main, int count, char **words, void *init, void *fini,
                      void *loader_fini, void *stack_end)
{
    start_function *next = (start_function *)dlsym(RTLD_NEXT, "__libc_start_main");

    (void)main;
    return next((void *)measure, count, words, init, fini, loader_fini, stack_end);
}
