/* What outlasts a connection: the listener that admits it, and the dialer that makes it again. */
#include "ulp/ulp.h"

#include <errno.h>
#include <string.h>

#define WATCHDOG_TIME (50 * RF_ULP_MILLISECOND)
#define FIRST_REDIAL_DELAY (RF_ULP_MILLISECOND / 2)

enum {
    MAX_DOUBLINGS = 12,
    /* On a healthy link, more is a livelock. The work is then left for the plugin's check. */
    MAX_FAILURES_AFTER_HEALING = 32,
};

/* A newer login ends the channel's old connection, whose work must not mix with what is repeated on
 * the new one. An older one was delayed in the link, and its dialer has given it up. */
static int admit(struct rf_ulp_listener *listener, struct roce_cm_id *id,
                 const struct roce_cm_param *request)
{
    struct rf_ulp_login login;
    if (request->private_data_len < sizeof(login))
        return -EPROTO;
    memcpy(&login, request->private_data, sizeof(login));
    if (login.channel >= RF_ULP_CHANNELS ||
        login.generation <= listener->generations[login.channel])
        return -ESTALE;
    listener->generations[login.channel] = login.generation;
    rf_ulp_close(listener->channels[login.channel]);
    int error = rf_ulp_host_open(listener->host);
    return error ? error : rf_ulp_accept(listener, id, &login);
}

static void on_request(struct rf_ulp_endpoint *endpoint, struct roce_cm_id *id,
                       const struct roce_cm_event *event)
{
    struct rf_ulp_listener *listener =
        ROCE_CONTAINER_OF(endpoint, struct rf_ulp_listener, endpoint);
    if (event->type != ROCE_CM_EVENT_CONNECT_REQUEST) {
        rf_ulp_listener_close(listener);
        return;
    }
    int error = admit(listener, id, &event->param);
    if (!error)
        return;
    /* If the rejection fails, destroying the id makes another. */
    uint64_t errors[] = {(uint64_t)-error, (uint64_t)-roce_cm_reject(id, 0, &error, sizeof(error))};
    rf_note(listener->host->run, listener->host->node, "login-rejected", errors, 2);
    roce_cm_destroy_id(id);
}

void rf_ulp_listener_close(struct rf_ulp_listener *listener)
{
    listener->host->stack->disturbed = true;
    if (listener->id)
        roce_cm_destroy_id(listener->id);
    listener->id = NULL;
}

/* The wildcard :: takes both families. */
static int listen_on_demand(struct rf_ulp_listener *listener)
{
    int error = rf_ulp_host_open(listener->host);
    if (error || listener->id)
        return error;
    listener->endpoint.on_event = on_request;
    error = rf_ulp_create_id(listener->host, &listener->endpoint, &listener->id);
    if (!error)
        error = roce_cm_bind(listener->id, &(struct roce_cm_address){.port = listener->port});
    if (!error)
        error = roce_cm_listen(listener->id, RF_ULP_CHANNELS);
    if (error)
        rf_ulp_listener_close(listener);
    return error;
}

static void on_timer(struct rf_run *run, struct rf_timer *timer)
{
    struct rf_ulp_dialer *dialer = ROCE_CONTAINER_OF(timer, struct rf_ulp_dialer, timer);
    if (!dialer->has_work(dialer))
        return;
    if (dialer->connection) {
        rf_note(run, dialer->host->node, "watchdog", &(uint64_t){dialer->channel}, 1);
        rf_ulp_fail(dialer->connection, RF_ULP_LOST, "no progress");
    } else {
        rf_ulp_dial(dialer);
    }
}

static void start_timer(struct rf_ulp_dialer *dialer, uint64_t delay)
{
    dialer->timer.fire = on_timer;
    rf_timer_start(dialer->host->run, &dialer->timer, delay);
}

void rf_ulp_dialer_stop(struct rf_ulp_dialer *dialer)
{
    rf_timer_stop(dialer->host->run, &dialer->timer);
}

void rf_ulp_dialer_lost(struct rf_ulp_dialer *dialer)
{
    const struct rf_ulp_stack *stack = dialer->host->stack;
    dialer->connection = NULL;
    rf_ulp_dialer_stop(dialer);
    dialer->failures_after_healing += stack->healed;
    if (stack->stopping || dialer->failures_after_healing > MAX_FAILURES_AFTER_HEALING ||
        !dialer->has_work(dialer))
        return;
    start_timer(dialer, FIRST_REDIAL_DELAY << dialer->failures);
    dialer->failures += dialer->failures < MAX_DOUBLINGS;
}

static void attempt(struct rf_ulp_dialer *dialer)
{
    int error = listen_on_demand(dialer->listener);
    if (!error)
        error = rf_ulp_host_open(dialer->host);
    if (!error)
        error = rf_ulp_connect(dialer);
    if (error == -ENODEV || error == -EADDRINUSE)
        dialer->host->stack->blocked = true;
    else if (error)
        rf_ulp_dialer_lost(dialer);
}

void rf_ulp_dial(struct rf_ulp_dialer *dialer)
{
    if (dialer->host->stack->stopping || dialer->timer.running)
        return;
    if (!dialer->connection)
        attempt(dialer);
    if (dialer->connection && dialer->has_work(dialer))
        start_timer(dialer, WATCHDOG_TIME);
}

void rf_ulp_progress(struct rf_ulp_dialer *dialer)
{
    dialer->failures = 0;
    dialer->failures_after_healing = 0;
    rf_ulp_dialer_stop(dialer);
    if (dialer->has_work(dialer))
        rf_ulp_dial(dialer);
}
