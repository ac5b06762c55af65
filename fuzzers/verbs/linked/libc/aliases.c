/* Other names under which the C library exports the functions of this folder. Each jumps to the
 * usual name, so a report and its stack are the same under both. */
#include "verbs/libc/real.h"

#define ALIAS(name, usual)                                                                         \
    rf_vb_untyped rf_vb_usual_for_##name __asm__(#usual);                                          \
    RF_VB_DEFINE_UNTYPED(name)                                                                     \
    {                                                                                              \
        RF_VB_JUMP(rf_vb_usual_for_##name);                                                        \
    }

/* On a 64-bit system these take the same types. */
#define LARGE_FILE(name) ALIAS(name##64, name)

LARGE_FILE(creat)
LARGE_FILE(fcntl)
LARGE_FILE(fopen)
LARGE_FILE(fstat)
LARGE_FILE(fstatat)
LARGE_FILE(lstat)
LARGE_FILE(mmap)
LARGE_FILE(open)
LARGE_FILE(openat)
LARGE_FILE(readdir)
LARGE_FILE(scandir)
LARGE_FILE(scandirat)
LARGE_FILE(stat)
LARGE_FILE(__fxstat)
LARGE_FILE(__fxstatat)
LARGE_FILE(__lxstat)
LARGE_FILE(__xstat)
ALIAS(readdir64_r, readdir_r)
ALIAS(__open64_2, __open_2)
ALIAS(__openat64_2, __openat_2)
ALIAS(__pread64_chk, __pread_chk)

#define INTERNAL(name) ALIAS(__##name, name)

INTERNAL(close)
INTERNAL(connect)
INTERNAL(dup2)
INTERNAL(fcntl)
INTERNAL(fork)
INTERNAL(getpid)
INTERNAL(gettimeofday)
INTERNAL(nanosleep)
INTERNAL(open)
INTERNAL(open64)
INTERNAL(pipe)
INTERNAL(poll)
INTERNAL(pread64)
INTERNAL(pthread_getspecific)
INTERNAL(pthread_key_create)
INTERNAL(pthread_mutex_lock)
INTERNAL(pthread_mutex_trylock)
INTERNAL(pthread_mutex_unlock)
INTERNAL(pthread_once)
INTERNAL(pthread_rwlock_rdlock)
INTERNAL(pthread_rwlock_tryrdlock)
INTERNAL(pthread_rwlock_trywrlock)
INTERNAL(pthread_rwlock_unlock)
INTERNAL(pthread_rwlock_wrlock)
INTERNAL(pthread_setspecific)
INTERNAL(pwrite64)
INTERNAL(read)
INTERNAL(sched_yield)
INTERNAL(select)
INTERNAL(send)
INTERNAL(sigaction)
INTERNAL(sigsuspend)
INTERNAL(vfork)
INTERNAL(vfscanf)
INTERNAL(write)

/* Older headers made these of the calls of <stdio.h>. */
#define LIBIO(name) ALIAS(_IO_##name, name)

LIBIO(fclose)
LIBIO(fdopen)
LIBIO(fgets)
LIBIO(fopen)
LIBIO(fread)
LIBIO(getc)
LIBIO(gets)
LIBIO(popen)

ALIAS(eaccess, euidaccess)
ALIAS(pthread_yield, sched_yield)
