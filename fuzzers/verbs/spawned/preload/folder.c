/* The scratch folder in which the processes work. It seems to hold what the folder of the command
 * holds. A file is read where it is, and is copied before it is changed. */
#include "verbs/spawned/preload/preload.h"
#include "verbs/text.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>

enum {
    MAX_REMOVED = 256,
    LISTING_BYTES = 2048,
};

/* One name in both folders. */
struct place {
    char original[PATH_MAX];
    char scratch[PATH_MAX];
};

static uint64_t removed[MAX_REMOVED];
static unsigned removed_count;

/* What follows a folder in a path that lies in it, from its slash on; or NULL. */
static const char *within(const char *path, const char *folder)
{
    const char *rest = rf_vb_after(path, folder[1] ? folder : "");

    return rest && (!*rest || *rest == '/') ? rest : NULL;
}

static char *join(char *buffer, const char *folder, const char *rest)
{
    buffer[0] = '\0';
    return rf_pl_append(rf_pl_append(buffer, folder), rest);
}

/* Follows a path from a folder, without dots in the result. */
static void walk(char *folder, const char *path)
{
    size_t length = folder[1] ? strlen(folder) : 0;

    while (*path && length + 2 < PATH_MAX) {
        size_t start = length;

        for (folder[length++] = '/'; *path && *path != '/' && length + 1 < PATH_MAX;)
            folder[length++] = *path++;
        folder[length] = '\0';
        path += *path == '/';
        if (rf_vb_same(folder + start, "/..")) {
            for (length = start; length && folder[--length] != '/';)
                continue;
        } else if (rf_vb_same(folder + start, "/") || rf_vb_same(folder + start, "/.")) {
            length = start;
        }
    }
    folder[length ? length : 1] = '\0';
}

static unsigned mode_of(const char *path, long flags)
{
    struct stat status;

    return RF_PL_KERNEL(SYS_newfstatat, AT_FDCWD, path, &status, flags) ? 0 : status.st_mode;
}

static unsigned original_mode(const struct place *place)
{
    uint64_t hash = rf_pl_hash(place->original);

    for (unsigned i = 0; i < removed_count; i++) {
        if (removed[i] == hash)
            return 0;
    }
    return mode_of(place->original, 0);
}

/* Makes those of the folders in its path that the original has. */
static void make_folders(struct place *place)
{
    char *original = (char *)within(place->original, rf_pl.shared->settings.origin);
    char *scratch = place->scratch + strlen(rf_pl.shared->settings.folder);
    size_t length = strlen(scratch);

    rf_pl.shared->used_folder = true;
    for (size_t i = 1; i <= length; i++) {
        char next = scratch[i];

        if (next && next != '/')
            continue;
        original[i] = scratch[i] = '\0';
        if (S_ISDIR(original_mode(place)))
            RF_PL_KERNEL(SYS_mkdir, place->scratch, S_IRWXU);
        original[i] = scratch[i] = next;
    }
}

/* To be listed, a folder gets a link for each file of the original. */
static void fill_folder(struct place *place)
{
    long fd = RF_PL_KERNEL(SYS_open, place->original, O_RDONLY | O_DIRECTORY);
    size_t ends[] = {strlen(place->original), strlen(place->scratch)};
    _Alignas(struct dirent) char listing[LISTING_BYTES];

    for (long length; (length = RF_PL_KERNEL(SYS_getdents64, fd, listing, sizeof(listing))) > 0;) {
        for (const struct dirent *entry = (void *)listing; (const char *)entry < listing + length;
             entry = (const void *)((const char *)entry + entry->d_reclen)) {
            rf_pl_append(rf_pl_append(place->original, "/"), entry->d_name);
            rf_pl_append(rf_pl_append(place->scratch, "/"), entry->d_name);

            unsigned mode = original_mode(place);

            if (S_ISDIR(mode))
                RF_PL_KERNEL(SYS_mkdir, place->scratch, S_IRWXU);
            else if (mode)
                RF_PL_KERNEL(SYS_symlink, place->original, place->scratch);
            place->original[ends[0]] = place->scratch[ends[1]] = '\0';
        }
    }
    RF_PL_KERNEL(SYS_close, fd);
}

static void copy_file(const struct place *place, unsigned mode, bool with_content)
{
    long from = RF_PL_KERNEL(SYS_open, place->original, O_RDONLY);
    long to =
        RF_PL_KERNEL(SYS_open, place->scratch, O_WRONLY | O_CREAT | O_EXCL, mode & ACCESSPERMS);

    while (with_content && RF_PL_KERNEL(SYS_sendfile, to, from, NULL, INT_MAX) > 0)
        continue;
    RF_PL_KERNEL(SYS_close, from);
    RF_PL_KERNEL(SYS_close, to);
}

/* Returns whether the kernel is to get the original's path. */
static bool prepare(struct place *place, enum rf_pl_intent intent)
{
    unsigned mode = original_mode(place);
    unsigned own = mode_of(place->scratch, AT_SYMLINK_NOFOLLOW);
    bool is_root = rf_vb_same(place->scratch, rf_pl.shared->settings.folder);

    if (is_root && intent != RF_PL_READ)
        return false;
    if (mode && (!own || S_ISLNK(own)) &&
        (intent == RF_PL_LOOK || (intent == RF_PL_READ && !S_ISDIR(mode))))
        return true;
    /* From here on, the result depends on what the processes have done in this run. */
    rf_pl_end_snapshots();
    if (intent == RF_PL_LOOK || (intent == RF_PL_READ && !S_ISDIR(mode)))
        return false;
    make_folders(place);
    if (intent == RF_PL_READ)
        fill_folder(place);
    if (mode && !S_ISDIR(mode) && S_ISLNK(own))
        RF_PL_KERNEL(SYS_unlink, place->scratch);
    if (S_ISREG(mode) && !S_ISREG(own))
        copy_file(place, mode, intent != RF_PL_REPLACE);
    if (mode && intent == RF_PL_REMOVE && removed_count < MAX_REMOVED)
        removed[removed_count++] = rf_pl_hash(place->original);
    return false;
}

/* The process's id and its threads' are not those that the kernel knows. */
static const char *in_proc(const char *path, char *buffer)
{
    const char *rest =
        within(path, rf_pl_append_number(join(buffer, "/proc/", ""), rf_pl.shared->settings.pid));

    if (!rest && !(rest = within(path, "/proc/self")))
        return NULL;

    const char *thread = rf_vb_after(rest, "/task/");

    if (!thread || !*thread)
        return join(buffer, "/proc/self", rest);
    while (*thread && *thread != '/')
        thread++;
    return join(buffer, "/proc/thread-self", thread);
}

static void find_folder(long at, char *buffer)
{
    char link[PATH_MAX] = "/proc/thread-self/fd/";
    long length = at == AT_FDCWD ? RF_PL_KERNEL(SYS_getcwd, buffer, PATH_MAX)
                                 : RF_PL_KERNEL(SYS_readlink, rf_pl_append_number(link, at), buffer,
                                                PATH_MAX - 1);

    buffer[length > 0 && length < PATH_MAX ? length : 0] = '\0';
}

const char *rf_pl_real_path(long at, const char *path, enum rf_pl_intent intent, char *buffer)
{
    const struct rf_sp_settings *settings = &rf_pl.shared->settings;
    const char *rest = NULL;
    struct place place;

    if (!path[0] || in_proc(path, buffer))
        return path[0] ? buffer : path;
    if (path[0] != '/')
        find_folder(at, buffer);
    rest = within(path[0] == '/' ? path : buffer, settings->folder);
    if (rest) {
        walk(join(place.original, settings->origin, ""), rest);
        walk(place.original, path[0] == '/' ? "" : path);
        rest = within(place.original, settings->origin);
        path = join(buffer, place.original, "");
    }
    if (rest) {
        join(place.scratch, settings->folder, rest);
        return prepare(&place, intent) ? buffer : join(buffer, place.scratch, "");
    }
    if (intent >= RF_PL_WRITE)
        rf_pl_end_snapshots();
    return path;
}
