/* The helper of `rocefuzz exec`, which gives it the settings in the environment.
 *
 *   rocefuzz-keeper lease FD   starts the address's keeper if there is none, leaves a lease on it
 *                              in the socket FD, and prints its folder
 *   rocefuzz-keeper settle     waits until the keeper has cleaned up after all who have gone */
#include "host/keeper/keeper.h"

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

/* The keeper outlives its starter, and must hold up neither its terminal nor its pipes. */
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

/* Fails with -EAGAIN, and says nothing, if another keeper is starting or leaving. */
static int start_keeper(struct roce_keeper *keeper, int lease)
{
    struct sockaddr_un name;
    socklen_t length = roce_keeper_name(&keeper->settings.address, keeper->settings.port, &name);

    keeper->listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0);
    if (keeper->listener < 0)
        return roce_complain(-errno, "cannot make a socket: %m");
    if (bind(keeper->listener, (struct sockaddr *)&name, length)) {
        close(keeper->listener);
        return -EAGAIN;
    }

    int error = roce_keeper_set_up(keeper);

    if (error)
        return error;

    pid_t child = listen(keeper->listener, SOMAXCONN) ? -1 : fork();

    if (child < 0) {
        error = roce_complain(-errno, "cannot start the address's keeper: %m");
        roce_folder_remove(keeper);
        return error;
    }
    if (child == 0) {
        detach(lease);
        if (chdir("/") == 0)
            roce_keeper_serve(keeper);
        _exit(EXIT_SUCCESS);
    }
    close(keeper->listener);
    return 0;
}

static int take_lease(struct roce_keeper *keeper, int lease)
{
    const struct roce_settings *settings = &keeper->settings;
    struct roce_message message = {.kind = ROCE_MESSAGE_LEASE};
    char text[INET6_ADDRSTRLEN];
    int error = -ECONNREFUSED;

    for (int i = 0; i < TRIES && error == -ECONNREFUSED; i++) {
        error = roce_keeper_ask(lease, &settings->address, settings->port, &message, NULL, 0);
        if (error != -ECONNREFUSED)
            break;

        int failure = start_keeper(keeper, lease);

        if (failure == -EAGAIN)
            usleep(RETRY_MICROSECONDS);
        else if (failure)
            return EXIT_FAILURE;
    }
    if (!error)
        return printf("%.*s\n", (int)message.length, message.bytes) < 0 || fflush(stdout);
    /* The socket is spent on a keeper that has just left. */
    if (error == -ECONNRESET)
        return TRY_AGAIN;
    return roce_complain(EXIT_FAILURE,
                         "UDP port %u of %s is taken by %s; choose another with --port, or use "
                         "--isolate",
                         settings->port, roce_address_text(&settings->address, text),
                         error == -EACCES ? "another user" : "a keeper that does not answer");
}

int main(int argc, char **argv)
{
    static struct roce_keeper keeper;

    umask(S_IRWXG | S_IRWXO);
    if (roce_settings_load(&keeper.settings))
        return EXIT_FAILURE;
    if (argc == 3 && strcmp(argv[1], "lease") == 0)
        return take_lease(&keeper, (int)strtol(argv[2], NULL, 10));
    if (argc == 2 && strcmp(argv[1], "settle") == 0)
        return roce_keeper_ask_once(&keeper.settings.address, keeper.settings.port,
                                    ROCE_MESSAGE_SETTLE, NULL) == -ETIMEDOUT;
    return roce_complain(EXIT_FAILURE, "%s is not for running by hand", argv[0]);
}
