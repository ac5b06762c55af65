/* The helper of `rocefuzz exec`, which gives it the settings in the environment.
 *
 *   rocefuzz-daemon lease FD   starts the address's daemon if there is none, leaves a lease on it
 *                              in the socket FD, and prints its folder
 *   rocefuzz-daemon settle     waits until the daemon has cleaned up after all who have gone */
#include "exec/daemon/daemon.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    TRIES = 500,
    RETRY_MICROSECONDS = 10000,
    TRY_AGAIN = 2, /* an exit status */
};

/* The daemon outlives its starter, and must hold up neither its terminal nor its pipes. */
static void detach(int lease)
{
    int null = open("/dev/null", O_RDWR);
    struct rlimit files;

    close(lease);
    setsid();
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        dup2(null, fd);
    if (null > STDERR_FILENO)
        close(null);
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        setrlimit(RLIMIT_NOFILE, &files);
    }
    /* It leaves by itself, after the programs for which it must still say goodbye. */
    signal(SIGTERM, SIG_IGN);
    signal(SIGHUP, SIG_IGN);
    signal(SIGINT, SIG_IGN);
}

/* Fails with -EAGAIN, and says nothing, if another daemon is starting or leaving. */
static int start_daemon(struct roce_daemon *daemon, int lease)
{
    struct sockaddr_un name;
    socklen_t length = roce_daemon_name(&daemon->settings, &daemon->settings.address, &name);

    daemon->listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0);
    if (daemon->listener < 0)
        return roce_complain(-errno, "cannot make a socket: %m");
    if (bind(daemon->listener, (struct sockaddr *)&name, length)) {
        close(daemon->listener);
        return -EAGAIN;
    }

    int error = roce_daemon_set_up(daemon);

    if (error)
        return error;

    pid_t child = listen(daemon->listener, SOMAXCONN) ? -1 : fork();

    if (child < 0) {
        error = roce_complain(-errno, "cannot start the address's daemon: %m");
        roce_sysfs_remove(daemon);
        return error;
    }
    if (child == 0) {
        detach(lease);
        if (chdir("/") == 0)
            roce_daemon_serve(daemon);
        _exit(EXIT_SUCCESS);
    }
    close(daemon->listener);
    return 0;
}

static int take_lease(struct roce_daemon *daemon, int lease)
{
    const struct roce_settings *settings = &daemon->settings;
    struct roce_message message = {.kind = ROCE_MESSAGE_LEASE};
    char text[INET6_ADDRSTRLEN];
    int error = -ECONNREFUSED;

    for (int i = 0; i < TRIES && error == -ECONNREFUSED; i++) {
        error = roce_daemon_ask(lease, settings, &settings->address, &message, NULL);
        if (error != -ECONNREFUSED)
            break;

        int failure = start_daemon(daemon, lease);

        if (failure == -EAGAIN)
            usleep(RETRY_MICROSECONDS);
        else if (failure)
            return EXIT_FAILURE;
    }
    if (!error) {
        char folder[sizeof(message.bytes) + 1];

        snprintf(folder, sizeof(folder), "%.*s", (int)message.length, message.bytes);
        return roce_sysfs_check(settings, folder) || puts(folder) < 0 || fflush(stdout);
    }
    /* The socket is spent on a daemon that has just left. */
    if (error == -ECONNRESET)
        return TRY_AGAIN;
    return roce_complain(EXIT_FAILURE,
                         "port %u of %s is taken by %s; choose another with --port, or use "
                         "--isolate",
                         settings->port, roce_address_text(&settings->address, text),
                         error == -EACCES ? "another user" : "a daemon that does not answer");
}

int main(int argc, char **argv)
{
    static struct roce_daemon daemon;

    umask(S_IRWXG | S_IRWXO);
    if (roce_settings_load(&daemon.settings))
        return EXIT_FAILURE;
    if (argc == 3 && strcmp(argv[1], "lease") == 0)
        return take_lease(&daemon, (int)strtol(argv[2], NULL, 10));
    if (argc == 2 && strcmp(argv[1], "settle") == 0)
        return roce_daemon_settle(&daemon.settings) == -ETIMEDOUT;
    return roce_complain(EXIT_FAILURE, "%s is not for running by hand", argv[0]);
}
