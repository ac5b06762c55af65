/* A process's calls that make, name and connect sockets. */
#include "verbs/spawned/spawned.h"

#include <sys/socket.h>
#include <sys/syscall.h>

/* An address, or an option's value. */
struct value {
    struct sockaddr_storage bytes;
    socklen_t length;
};

#define ADDRESS(value) ((struct sockaddr *)&(value).bytes)

static long take(struct rf_sp_thread *thread, struct value *value, long address, socklen_t length)
{
    value->length = length < sizeof(value->bytes) ? length : sizeof(value->bytes);
    return rf_sp_read(thread->process, address, &value->bytes, value->length);
}

/* Hands a call's output to the process, which gave the room for it by a pointer. */
static long give(struct rf_sp_thread *thread, long result, const struct value *value, long address,
                 long length_address)
{
    struct rf_sp_process *process = thread->process;
    socklen_t room;

    if (result < 0 || !address)
        return result;
    if (rf_sp_read(process, length_address, &room, sizeof(room)) ||
        rf_sp_write(process, address, &value->bytes, room < value->length ? room : value->length) ||
        rf_sp_write(process, length_address, &value->length, sizeof(value->length)))
        return -EFAULT;
    return result;
}

bool rf_sp_serve_sockets(struct rf_sp_thread *thread, const long *args, long *result)
{
    struct value value = {.length = sizeof(value.bytes)};
    int fd = (int)args[0];
    int second = (int)args[1];
    int third = (int)args[2];

    switch (thread->request.kind) {
    case SYS_socket:
        *result = RF_SP_CALL(thread, socket(fd, second, third));
        return true;
    case SYS_bind:
        *result = take(thread, &value, args[1], third)
                      ? -EFAULT
                      : RF_SP_CALL(thread, bind(fd, ADDRESS(value), value.length));
        return true;
    case SYS_connect:
        *result = take(thread, &value, args[1], third)
                      ? -EFAULT
                      : RF_SP_CALL(thread, connect(fd, ADDRESS(value), value.length));
        return true;
    case SYS_listen:
        *result = RF_SP_CALL(thread, listen(fd, second));
        thread->process->listens = true;
        rf_vb_wake(thread->task->side->world);
        return true;
    case SYS_accept4:
        *result = RF_SP_CALL(thread, accept4(fd, ADDRESS(value), &value.length, (int)args[3]));
        break;
    case SYS_getsockname:
        *result = RF_SP_CALL(thread, getsockname(fd, ADDRESS(value), &value.length));
        break;
    case SYS_getpeername:
        *result = RF_SP_CALL(thread, getpeername(fd, ADDRESS(value), &value.length));
        break;
    case SYS_shutdown:
        *result = RF_SP_CALL(thread, shutdown(fd, second));
        return true;
    case SYS_setsockopt:
        *result =
            take(thread, &value, args[3], args[4])
                ? -EFAULT
                : RF_SP_CALL(thread, setsockopt(fd, second, third, &value.bytes, value.length));
        return true;
    case SYS_getsockopt:
        value.length = sizeof(int);
        *result = RF_SP_CALL(thread, getsockopt(fd, second, third, &value.bytes, &value.length));
        *result = give(thread, *result, &value, args[3], args[4]);
        return true;
    default:
        return false;
    }
    *result = give(thread, *result, &value, args[1], args[2]);
    return true;
}
