/* A workload that uses the less usual forms of the calls that are served. If REFUSED names a
 * function, the client calls that instead, with its channel as the first argument. With
 * OVERFLOW, it asks a fortified call for more than its buffer holds. GIVE_UP names a call that
 * prints an error and exits. */
#include <dirent.h>
#include <dlfcn.h>
#include <err.h>
#include <errno.h>
#include <error.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <rocefuzz/verbs.h>
#include <semaphore.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <threads.h>
#include <unistd.h>

#define DEVICE "/sys/class/infiniband/rxe0"
#define MUST(condition) ((condition) ? (void)0 : unexpected(#condition))

enum {
    HOUR = 3600, /* which only virtual time lets a test wait */
};

const unsigned rf_verbs_without = RF_VERBS_DEATHS;

int __lxstat64(int version, const char *path, struct stat *status);
int __openat64_2(int at, const char *path, int flags);
int __ppoll_chk(struct pollfd *fds, nfds_t count, const struct timespec *timeout,
                const sigset_t *mask, size_t room);
ssize_t __recvfrom_chk(int fd, void *bytes, size_t length, size_t room, int flags, void *address,
                       socklen_t *size);
ssize_t __read(int fd, void *bytes, size_t length);
ssize_t __write(int fd, const void *bytes, size_t length);

static void unexpected(const char *condition)
{
    fprintf(stderr, "not so: %s (errno: %s)\n", condition, strerror(errno));
    abort();
}

static const struct timespec *in_an_hour(void)
{
    static struct timespec end;

    MUST(timespec_get(&end, TIME_UTC) == TIME_UTC);
    end.tv_sec += HOUR;
    return &end;
}

static void wait_in_vain(void)
{
    pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    pthread_rwlock_t lock = PTHREAD_RWLOCK_INITIALIZER;
    sem_t semaphore;
    time_t start = time(NULL);
    clock_t ticks = clock();

    MUST(!pthread_mutex_clocklock(&mutex, CLOCK_MONOTONIC, in_an_hour()));
    MUST(pthread_mutex_clocklock(&mutex, CLOCK_MONOTONIC, in_an_hour()) == ETIMEDOUT);
    MUST(!pthread_rwlock_timedrdlock(&lock, in_an_hour()));
    MUST(!pthread_rwlock_clockrdlock(&lock, CLOCK_MONOTONIC, in_an_hour()));
    MUST(pthread_rwlock_clockwrlock(&lock, CLOCK_MONOTONIC, in_an_hour()) == ETIMEDOUT);
    MUST(!sem_init(&semaphore, 0, 0));
    MUST(sem_clockwait(&semaphore, CLOCK_MONOTONIC, in_an_hour()) && errno == ETIMEDOUT);
    MUST(!thrd_sleep(&(struct timespec){HOUR, 0}, NULL));
    MUST(time(NULL) - start >= 4 * HOUR && (clock() - ticks) / CLOCKS_PER_SEC >= 4 * HOUR - 1);
}

static struct {
    mtx_t mutex;
    cnd_t cond;
    tss_t key;
    bool ready;
} shared;

static void make_key(void)
{
    MUST(tss_create(&shared.key, NULL) == thrd_success);
}

static void *get_ready(void *argument)
{
    MUST(!tss_get(shared.key) && mtx_lock(&shared.mutex) == thrd_success);
    shared.ready = true;
    MUST(cnd_signal(&shared.cond) == thrd_success && mtx_unlock(&shared.mutex) == thrd_success);
    return argument;
}

static void use_c11_threads(void)
{
    static once_flag once = ONCE_FLAG_INIT;
    pthread_t thread;

    call_once(&once, make_key);
    MUST(tss_set(shared.key, &thread) == thrd_success && tss_get(shared.key) == &thread);
    MUST(mtx_init(&shared.mutex, mtx_timed) == thrd_success && !cnd_init(&shared.cond));
    MUST(mtx_lock(&shared.mutex) == thrd_success && mtx_trylock(&shared.mutex) == thrd_busy);
    MUST(!pthread_create(&thread, NULL, get_ready, NULL));
    while (!shared.ready)
        MUST(cnd_wait(&shared.cond, &shared.mutex) == thrd_success);
    MUST(cnd_timedwait(&shared.cond, &shared.mutex, in_an_hour()) == thrd_timedout);
    MUST(!pthread_join(thread, NULL));
}

static void find_the_device(void)
{
    struct stat status;
    struct statx extended;
    int fd = __openat64_2(AT_FDCWD, DEVICE "/node_type", O_RDONLY);

    MUST(fd >= 0 && !statx(fd, "", AT_EMPTY_PATH, STATX_TYPE, &extended) && !close(fd));
    MUST(!statx(AT_FDCWD, DEVICE, 0, STATX_TYPE, &extended) && S_ISDIR(extended.stx_mode));
    MUST(!__lxstat64(1, DEVICE "/node_type", &status) && S_ISREG(status.st_mode));
    MUST(!eaccess(DEVICE, R_OK) && faccessat(AT_FDCWD, DEVICE "/none", R_OK, 0) && errno == ENOENT);
    MUST(!lstat("/proc/self", &status) && S_ISLNK(status.st_mode));
    MUST(!stat("/proc/self", &status) && S_ISDIR(status.st_mode));
}

static void list_devices(void)
{
    struct dirent64 **entries;
    DIR *folder = fdopendir(open("/sys/class/infiniband", O_RDONLY | O_DIRECTORY));

    MUST(folder && readdir(folder) && !readdir(folder));
    rewinddir(folder);
    MUST(strcmp(readdir(folder)->d_name, "rxe0") == 0 && !closedir(folder));
    MUST(!fdopendir(rf_verbs_channel()) && errno == ENOTDIR);
    MUST(scandir64("/sys/class/infiniband", &entries, NULL, alphasort64) == 1);
    MUST(strcmp(entries[0]->d_name, "rxe0") == 0);
    free(entries[0]);
    free(entries);
}

static void say_goodbye(int status, void *side)
{
    printf("the %s ends with %d\n", (const char *)side, status);
}

static void give_up(const char *how)
{
    MUST(!on_exit(say_goodbye, "client"));
    errno = ENOMEM;
    if (strcmp(how, "err") == 0)
        err(3, "step %d", 7);
    error(0, 0, "still here");
    error_at_line(3, errno, "kin.c", 1, "step %d", 7);
}

static void greet(void)
{
    struct pollfd fds[] = {{rf_verbs_channel(), POLLIN, 0}};
    char token = 0;

    MUST(__write(rf_verbs_channel(), "!?", 2) == 2);
    MUST(__ppoll_chk(fds, 1, NULL, NULL, sizeof(fds)) == 1 && fds[0].revents == POLLIN);
    MUST(__read(rf_verbs_channel(), &token, 1) == 1 && token == '!');
    MUST(__recvfrom_chk(rf_verbs_channel(), &token, getenv("OVERFLOW") ? 2 : 1, sizeof(token), 0,
                        NULL, NULL) == 1);
    MUST(token == '?');
}

int rf_verbs_client(void)
{
    const char *refused = getenv("REFUSED");
    const char *giving_up = getenv("GIVE_UP");

    if (refused)
        ((void (*)(int))dlsym(RTLD_DEFAULT, refused))(rf_verbs_channel());
    greet();
    if (giving_up)
        give_up(giving_up);
    find_the_device();
    list_devices();
    wait_in_vain();
    use_c11_threads();
    /* The fuzzer has a handler of its own, which a side neither sees nor replaces. */
    MUST(__sysv_signal(SIGINT, SIG_IGN) == SIG_DFL && ssignal(SIGINT, SIG_IGN) == SIG_DFL);
    printf("drawn: %u\n", ((unsigned (*)(void))dlsym(RTLD_DEFAULT, "arc4random"))());
    return 0;
}

int rf_verbs_server(void)
{
    greet();
    return 0;
}
