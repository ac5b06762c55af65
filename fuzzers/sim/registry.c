#include "sim/registry.h"

#include "sim/limits.h"

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

enum {
    MAX_NAME = 64,
    MAX_STATE_BYTES = 64 * 1024 * 1024,
    MAX_MESSAGE = PATH_MAX + 512,
};

static const struct rf_plugin *plugins[RF_MAX_PLUGINS];
static size_t plugin_count;
static const char *loading; /* the file whose constructors are running */
static char error[MAX_MESSAGE];
static size_t error_count;

__attribute__((format(printf, 1, 2))) static bool refuse(const char *format, ...)
{
    va_list values;

    if (error_count++)
        return false;

    int used = loading ? snprintf(error, PATH_MAX, "%s: ", loading) : 0;

    used = used < PATH_MAX ? used : PATH_MAX - 1;
    va_start(values, format);
    vsnprintf(error + used, sizeof(error) - used, format, values);
    va_end(values);
    return false;
}

/* Names stand unquoted in traces. */
static bool is_name(const char *name)
{
    size_t length = name ? strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789-_") : 0;

    return length && length <= MAX_NAME && !name[length];
}

#define NAME_RULE "lower-case letters, digits, - and _"

static bool check_operation(const struct rf_plugin *plugin, const struct rf_operation *operation)
{
    if (!is_name(operation->name))
        return refuse("plugin '%s': an operation's name must be " NAME_RULE, plugin->name);
    if (rf_operation_find(plugin, operation->name) != operation)
        return refuse("plugin '%s' has two operations named '%s'", plugin->name, operation->name);
    if (!operation->run)
        return refuse("plugin '%s': operation '%s' has no run hook", plugin->name, operation->name);
    for (size_t i = 0; i < RF_MAX_ARGUMENTS && operation->arguments[i].name; i++) {
        if (!is_name(operation->arguments[i].name))
            return refuse("plugin '%s': the argument names of '%s' must be " NAME_RULE,
                          plugin->name, operation->name);
    }
    return true;
}

static bool check_plugin(const struct rf_plugin *plugin)
{
    if (plugin->version != RF_PLUGIN_VERSION)
        return refuse("the plugin is built for version %u of the plugin API, but this target has "
                      "version %d; set .version = RF_PLUGIN_VERSION, and build it again",
                      plugin->version, RF_PLUGIN_VERSION);
    if (!is_name(plugin->name))
        return refuse("a plugin's name must be " NAME_RULE);
    if (rf_plugin_find(plugin->name))
        return refuse("there is already a plugin named '%s'", plugin->name);
    if (plugin_count == RF_MAX_PLUGINS)
        return refuse("plugin '%s' is over the limit of %d plugins", plugin->name, RF_MAX_PLUGINS);
    if (plugin->state_size > MAX_STATE_BYTES)
        return refuse("plugin '%s': state_size is over %d bytes", plugin->name, MAX_STATE_BYTES);
    if (plugin->operation_count && !plugin->operations)
        return refuse("plugin '%s' has an operation_count, but no operations", plugin->name);
    for (size_t i = 0; i < plugin->operation_count; i++) {
        if (!check_operation(plugin, &plugin->operations[i]))
            return false;
    }
    return true;
}

void rf_plugin_register(const struct rf_plugin *plugin)
{
    if (!check_plugin(plugin))
        return;

    size_t at = plugin_count++;

    for (; at && strcmp(plugins[at - 1]->name, plugin->name) > 0; at--)
        plugins[at] = plugins[at - 1];
    plugins[at] = plugin;
}

const struct rf_plugin *const *rf_plugins(size_t *count)
{
    *count = plugin_count;
    return plugins;
}

const struct rf_plugin *rf_plugin_find(const char *name)
{
    for (size_t i = 0; name && i < plugin_count; i++) {
        if (!strcmp(plugins[i]->name, name))
            return plugins[i];
    }
    return NULL;
}

const struct rf_operation *rf_operation_find(const struct rf_plugin *plugin, const char *name)
{
    for (size_t i = 0; plugin && name && i < plugin->operation_count; i++) {
        if (!strcmp(plugin->operations[i].name, name))
            return &plugin->operations[i];
    }
    return NULL;
}

static void open_library(const char *path)
{
    char file[PATH_MAX];
    size_t before = plugin_count + error_count;

    /* Without a slash, dlopen would search the system's folders. */
    if (snprintf(file, sizeof(file), "%s%s", strchr(path, '/') ? "" : "./", path) >= PATH_MAX) {
        refuse("the plugin's path is too long");
    } else if (dlopen(file, RTLD_NOW | RTLD_NOLOAD)) {
        refuse("the plugin is loaded twice");
    } else if (!dlopen(file, RTLD_NOW)) {
        loading = NULL; /* dlerror names the file */
        refuse("cannot load the plugin: %s", dlerror());
    } else if (plugin_count + error_count == before) {
        refuse("it holds no plugin; announce one with RF_PLUGIN");
    }
}

int rf_plugin_load(const char *path)
{
    size_t errors_before = error_count;

    loading = path;
    open_library(path);
    loading = NULL;
    return error_count == errors_before ? 0 : -EINVAL;
}

const char *rf_plugin_error(void)
{
    return error_count ? error : NULL;
}
