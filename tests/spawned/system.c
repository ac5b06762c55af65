/* What real programs ask of the system. */
#include "cases.h"

#include <arpa/inet.h>
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <netdb.h>
#include <pthread.h>
#include <semaphore.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <time.h>
#include <x86intrin.h>

static volatile sig_atomic_t caught;
static sigjmp_buf escape;
static sem_t posted;
static int pipe_ends[2];

static double now(void)
{
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static void count(int number)
{
    (void)number;
    caught++;
}

static void feed_pipe(int number)
{
    (void)number;
    caught += (int)write(pipe_ends[1], "", 1);
}

static void leave(int number)
{
    siglongjmp(escape, number);
}

static void handle(int number, void (*handler)(int), int flags)
{
    MUST(!sigaction(number, &(struct sigaction){.sa_handler = handler, .sa_flags = flags}, NULL));
}

static void post(union sigval value)
{
    sem_post(value.sival_ptr);
}

static void timers(const char *word)
{
    struct sigevent event = {.sigev_notify = SIGEV_THREAD, .sigev_value.sival_ptr = &posted};
    double start = now();
    unsigned long long cycles = __rdtsc();
    timer_t timer;
    char byte;

    (void)word;
    handle(SIGALRM, count, 0);
    alarm(3600);
    MUST(sleep(7200) > 3590 && caught == 1 && now() - start > 3599 && now() - start < 3601);
    MUST(__rdtsc() - cycles > 3600e9);

    MUST(!pipe(pipe_ends));
    MUST(!setitimer(ITIMER_REAL, &(struct itimerval){{0, 1000}, {0, 1000}}, NULL));
    while (caught < 5)
        MUST(read(pipe_ends[0], &byte, 1) == -1 && errno == EINTR);
    handle(SIGALRM, feed_pipe, SA_RESTART);
    MUST(read(pipe_ends[0], &byte, 1) == 1);
    MUST(!setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL));

    event.sigev_notify_function = post;
    MUST(!sem_init(&posted, 0, 0) && !timer_create(CLOCK_MONOTONIC, &event, &timer));
    MUST(!timer_settime(timer, 0, &(struct itimerspec){{0, 0}, {5, 0}}, NULL) &&
         !sem_wait(&posted));
}

static void *await_signal(void *set)
{
    int number;

    MUST(!sigwait(set, &number) && number == SIGUSR2);
    return NULL;
}

static void signals(const char *word)
{
    struct signalfd_siginfo info;
    pthread_t thread;
    sigset_t set;

    handle(SIGUSR1, count, 0);
    MUST(!raise(SIGUSR1) && caught == 1);
    sigemptyset(&set);
    sigaddset(&set, SIGUSR1);
    sigprocmask(SIG_BLOCK, &set, NULL);
    MUST(!kill(getpid(), SIGUSR1) && caught == 1);
    sigprocmask(SIG_UNBLOCK, &set, NULL);
    MUST(caught == 2 && kill(1, SIGUSR1) == -1 && errno == ESRCH);

    sigemptyset(&set);
    sigaddset(&set, SIGUSR2);
    sigprocmask(SIG_BLOCK, &set, NULL);
    MUST(!pthread_create(&thread, NULL, await_signal, &set) && !usleep(10));
    MUST(!pthread_kill(thread, SIGUSR2) && !pthread_join(thread, NULL));
    MUST(!raise(SIGUSR2) && read(signalfd(-1, &set, 0), &info, sizeof(info)) == sizeof(info));

    handle(SIGILL, leave, 0);
    if (!word && !sigsetjmp(escape, true))
        __builtin_trap();
}

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static volatile int total;

static void *add(void *unused)
{
    pthread_mutex_lock(&mutex);

    int before = total;

    usleep(10);
    total = before + 1;
    pthread_cond_signal(&changed);
    pthread_mutex_unlock(&mutex);
    return unused;
}

static void note_cleanup(void *unused)
{
    (void)unused;
    caught++;
}

static void *read_for_ever(void *unused)
{
    pthread_cleanup_push(note_cleanup, NULL);
    MUST(read(pipe_ends[0], &unused, 1) < 0);
    pthread_cleanup_pop(false);
    return NULL;
}

static void threads(const char *word)
{
    pthread_t thread;
    void *result;

    (void)word;
    for (int i = 0; i < 8; i++)
        MUST(!pthread_create(&thread, NULL, add, NULL) && !pthread_detach(thread));
    pthread_mutex_lock(&mutex);
    while (total < 8)
        pthread_cond_wait(&changed, &mutex);
    pthread_mutex_unlock(&mutex);

    MUST(!pthread_create(&thread, NULL, add, NULL));
    while (total < 9)
        continue;
    MUST(!pthread_join(thread, NULL));

    MUST(!pipe(pipe_ends) && !pthread_create(&thread, NULL, read_for_ever, NULL) && !usleep(10));
    MUST(!pthread_cancel(thread) && !pthread_join(thread, &result));
    MUST(result == PTHREAD_CANCELED && caught == 1); /* NOLINT(performance-no-int-to-ptr) */
    MUST(!pthread_create(&thread, NULL, add, NULL));
    pthread_exit(NULL);
}

static bool holds(const char *path, const char *start)
{
    FILE *file = fopen(path, "r");
    char line[BUFSIZ] = "";
    bool found = file && fgets(line, sizeof(line), file) && !strncmp(line, start, strlen(start));

    if (file)
        fclose(file);
    return found;
}

static void descriptors(const char *word)
{
    struct epoll_event event = {EPOLLIN, {.u32 = 7}};
    char path[BUFSIZ];
    fd_set set = {0};

    (void)word;
    MUST(open("/dev/null", O_RDONLY) == 3 && !pipe(pipe_ends) && pipe_ends[0] == 4);
    MUST(open("/proc/self/status", O_RDONLY) == 6 && !close(3) && epoll_create1(0) == 3);
    MUST(dup2(pipe_ends[1], 6) == 6 && dprintf(6, "x") == 1);
    MUST(!epoll_ctl(3, EPOLL_CTL_ADD, 4, &event) && epoll_wait(3, &event, 1, -1) == 1);
    FD_SET(4, &set);
    MUST(select(5, &set, NULL, NULL, NULL) == 1 && fgetc(fdopen(4, "r")) == 'x');

    snprintf(path, sizeof(path), "/proc/%d/comm", getpid());
    MUST(holds(path, "whole_cases") && holds("/sys/class/infiniband/rxe0/ports/1/state", "4: ACT"));
    MUST(getchar() == EOF);
}

static bool is_listed(const char *folder, const char *name)
{
    DIR *listing = opendir(folder);
    const struct dirent *entry;

    while ((entry = readdir(listing)) && strcmp(entry->d_name, name) != 0)
        continue;
    closedir(listing);
    return entry;
}

static void put(const char *path, const char *mode, const char *text)
{
    FILE *file = fopen(path, mode);

    MUST(file && fputs(text, file) >= 0 && !fclose(file));
}

/* The folder of the command holds data/kept, which says "old", and so does its parent. */
static void files(const char *word)
{
    char *absolute = realpath(word, NULL);

    MUST(holds(word, "old") && holds(absolute, "old") && holds("../data/kept", "old"));
    MUST(access("made", F_OK) && is_listed("data", "kept"));
    put("made", "w", "new");
    put(word, "a", " and new");
    MUST(holds("made", "new") && holds(absolute, "old and new") && is_listed(".", "made"));
    MUST(!chdir("data") && !rename("kept", "moved") && access("kept", F_OK) &&
         holds("moved", "old"));
    free(absolute);
}

static void loads(const char *word)
{
    int (*next)(void) = (int (*)(void))dlsym(dlopen(word, RTLD_NOW), "module_count");

    MUST(next && next() == 1 && next() == 2);
}

static int tcp_socket(const char *host)
{
    const struct addrinfo hints = {.ai_flags = AI_PASSIVE, .ai_socktype = SOCK_STREAM};
    struct addrinfo *found;

    MUST(!getaddrinfo(host, "7000", &hints, &found));

    int fd = socket(found->ai_family, SOCK_STREAM, 0);

    MUST(host ? !connect(fd, found->ai_addr, found->ai_addrlen)
              : !bind(fd, found->ai_addr, found->ai_addrlen) && !listen(fd, 8));
    freeaddrinfo(found);
    return fd;
}

/* It takes its time to start, and never ends by itself. Each client must be who it says. */
static void serves(const char *word)
{
    (void)word;
    for (int i = 0; i < 100; i++)
        usleep(10000);
    for (int listener = tcp_socket(NULL);;) {
        struct sockaddr_in from;
        int fd = accept(listener, (struct sockaddr *)&from, &(socklen_t){sizeof(from)});
        char name[BUFSIZ] = "";

        MUST(read(fd, name, sizeof(name) - 1) > 0 && !strncmp(name, "client", strlen("client")));
        MUST(!memcmp(gethostbyname(name)->h_addr, &from.sin_addr, sizeof(from.sin_addr)));
        MUST(write(fd, "", 1) == 1 && !close(fd));
    }
}

static void dials(const char *word)
{
    int fd = tcp_socket("server");
    const char *variable = getenv("NAME");
    char name[BUFSIZ];

    MUST(variable && !gethostname(name, sizeof(name)) && !strcmp(name, word) &&
         !strcmp(variable, word));
    MUST(write(fd, name, strlen(name)) > 0 && read(fd, name, 1) == 1 && !read(fd, name, 1));
    /* The first write to a peer that has closed goes through. */
    MUST(write(fd, "", 1) == 1 && send(fd, "", 1, MSG_NOSIGNAL) == -1 && errno == EPIPE);
}

static void aborts_on_sigterm(const char *word)
{
    (void)word;
    handle(SIGTERM, count, 0);
    pause();
    if (caught)
        abort();
}

static void calls_unserved(const char *word)
{
    struct sockaddr_in outside = {AF_INET, htons(9), {htonl(INADDR_LOOPBACK)}, {0}};
    long number = SYS_msgget;

    if (!strcmp(word, "fork"))
        MUST(fork() < 0);
    else if (!strcmp(word, "UDP"))
        sendto(socket(AF_INET, SOCK_DGRAM, 0), "", 1, 0, (struct sockaddr *)&outside,
               sizeof(outside));
    else
        __asm__ volatile("syscall" : "+a"(number) : : "rcx", "r11", "memory");
}

static void dials_loopback(const char *word)
{
    struct sockaddr_in real = {
        AF_INET, htons(strtol(word, NULL, 0)), {htonl(INADDR_LOOPBACK)}, {0}};

    MUST(connect(socket(AF_INET, SOCK_STREAM, 0), (struct sockaddr *)&real, sizeof(real)) &&
         errno == ECONNREFUSED);
}

const struct whole_case system_cases[] = {
    {"timers", timers},
    {"signals", signals},
    {"threads", threads},
    {"descriptors", descriptors},
    {"files", files},
    {"loads", loads},
    {"serves", serves},
    {"dials", dials},
    {"aborts-on-sigterm", aborts_on_sigterm},
    {"calls-unserved", calls_unserved},
    {"dials-loopback", dials_loopback},
    {NULL, NULL},
};
