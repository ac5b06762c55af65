/* kv_server PORT serves until its standard input ends. */
#include "kv.h"

#include <stdio.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    if (argc != 2) {
        fputs("usage: kv_server PORT\n", stderr);
        return 2;
    }

    struct kv_server *server = kv_listen(argv[1]);

    if (!server) {
        perror("kv_server: cannot listen");
        return 1;
    }
    puts("listening");
    fflush(stdout);

    int error = kv_serve(server, STDIN_FILENO);

    kv_stop(server);
    return error ? 1 : 0;
}
