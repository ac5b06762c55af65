/* Reaches the device through the less usual names of the C library's calls. */
#define _GNU_SOURCE
#include "support.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <rdma/rdma_user_cm.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#define DEVICE "/sys/class/infiniband/rxe0"
#define CM "/dev/infiniband/rdma_cm"

int __close(int fd);
int __lxstat64(int version, const char *path, struct stat *status);
int __openat64_2(int at, const char *path, int flags);
ssize_t __readlink_chk(const char *path, char *text, size_t length, size_t room);

static void look_around(void)
{
    struct dirent **entries;
    struct stat status;
    char text[8] = "";
    FILE *stream = freopen64(DEVICE "/node_type", "r", stdin);

    EXPECT(stream && fgets(text, sizeof(text), stream) && strcmp(text, "1: CA\n") == 0);
    EXPECT(!__lxstat64(1, DEVICE "/node_type", &status) && S_ISREG(status.st_mode));
    EXPECT(!eaccess(DEVICE, R_OK));
    EXPECT(__readlink_chk(DEVICE "/node_type", text, 1, sizeof(text)) < 0 && errno == EINVAL);
    EXPECT(scandir("/sys/class/infiniband", &entries, NULL, alphasort) == 3);
    EXPECT(strcmp(entries[2]->d_name, "rxe0") == 0);
    for (int i = 0; i < 3; i++)
        free(entries[i]);
    free(entries);
}

static void make_id(int fd)
{
    struct rdma_ucm_create_id_resp response = {UINT32_MAX};
    struct {
        struct rdma_ucm_cmd_hdr header;
        struct rdma_ucm_create_id body;
    } command = {{RDMA_USER_CM_CMD_CREATE_ID, sizeof(command.body), sizeof(response)},
                 {.response = (uintptr_t)&response, .ps = RDMA_PS_TCP}};
    struct iovec part = {&command, sizeof(command)};
    struct statx status;

    EXPECT(!statx(fd, "", AT_EMPTY_PATH, STATX_TYPE, &status) && S_ISCHR(status.stx_mode));
    EXPECT(pwrite64(fd, &command, sizeof(command), 0) < 0 && errno == ESPIPE);
    EXPECT(writev(fd, &part, 1) == sizeof(command) && response.id != UINT32_MAX);
}

/* The next file to get this number must not be taken for the device. */
static void expect_released(int fd)
{
    int null = open("/dev/null", O_WRONLY);

    EXPECT(fcntl(null, F_DUPFD, fd) >= 0 && write(fd, "x", 1) == 1);
}

int main(void)
{
    int one = __openat64_2(AT_FDCWD, CM, O_RDWR);
    int other = __openat64_2(AT_FDCWD, CM, O_RDWR);

    look_around();
    make_id(one);
    EXPECT(!__close(one));
    expect_released(one);
    EXPECT(!fclose(fdopen(other, "r")));
    expect_released(other);
    return 0;
}
