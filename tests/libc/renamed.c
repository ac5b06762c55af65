/* A workload whose calls the C library's headers rename, by the flags of the build. After them it
 * runs the example's store. If MISTAKE names one, the client makes that. */
#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <rocefuzz/verbs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#define DEVICE "/sys/class/infiniband/rxe0"
#define SHOW(call) printf("%s gives %ld\n", #call, (long)(call))

int error(int number);
int store_client(void);
int store_server(void);

/* A fortified build checks a length only if the compiler does not know it. */
static volatile size_t one = 1;
static volatile int for_reading = O_RDONLY;

static void use_the_channel(void)
{
    char text[4] = "";
    struct pollfd fds[] = {{rf_verbs_channel(), POLLIN, 0}};

    SHOW(dprintf(rf_verbs_channel(), "%d", 123));
    SHOW(poll(fds, one, -1));
    SHOW(read(rf_verbs_channel(), text, one));
    SHOW(recv(rf_verbs_channel(), text + 1, one, 0));
    SHOW(recvfrom(rf_verbs_channel(), text + 2, one, 0, NULL, NULL));
    SHOW(strtol(text, NULL, 10));
    SHOW(fcntl(rf_verbs_channel(), F_GETFL));
}

static void read_sysfs(void)
{
    char text[16] = "";
    struct stat status = {0};
    DIR *folder = opendir("/sys/class/infiniband");
    FILE *stream = fopen(DEVICE "/ports/1/state", "r");
    int device = open(DEVICE, for_reading);
    int file = openat(device, "node_type", for_reading);

    SHOW(folder && strcmp(readdir(folder)->d_name, "rxe0") == 0 && !closedir(folder));
    SHOW(stream && fread(text, 1, one, stream) && fgets(text, 8 * one, stream) && !fclose(stream));
    SHOW(!stat(DEVICE, &status) && S_ISDIR(status.st_mode));
    SHOW(!lstat("/dev/infiniband/uverbs0", &status) && S_ISCHR(status.st_mode));
    SHOW(!fstatat(device, "node_type", &status, 0) && S_ISREG(status.st_mode));
    SHOW(!fstat(file, &status) && read(file, text, one) == 1 && text[0] == '1');
    SHOW(!close(file) && !close(device));
}

static void make_mistake(const char *name)
{
    char text[4];
    char *line = NULL;
    size_t room = 0;

    if (strcmp(name, "scanf") == 0)
        SHOW(scanf("%3s", text));
    else if (strcmp(name, "fscanf") == 0)
        SHOW(fscanf(stdin, "%3s", text));
    else if (strcmp(name, "fgets") == 0)
        SHOW(fgets(text, one, stdin));
    else if (strcmp(name, "fread") == 0)
        SHOW(fread(text, 1, one, stdin));
    else if (strcmp(name, "getline") == 0)
        SHOW(getline(&line, &room, stdin));
    else if (strcmp(name, "getc") == 0)
        SHOW(getc_unlocked(stdin));
    else if (strcmp(name, "pread") == 0)
        SHOW(pread(rf_verbs_channel(), text, one, 0));
}

int rf_verbs_client(void)
{
    const char *mistake = getenv("MISTAKE");

    if (mistake)
        make_mistake(mistake);
    use_the_channel();
    read_sysfs();
    SHOW(error(7));
    return store_client();
}

int rf_verbs_server(void)
{
    use_the_channel();
    return store_server();
}
