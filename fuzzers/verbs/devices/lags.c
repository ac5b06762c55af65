/* Only the requests of one QP keep their order, and its responses theirs. So either may lag behind
 * all else, on a link that loses nothing: behind other QPs, the CM's messages, and TCP. */
#include "verbs/devices/devices.h"
#include "verbs/failures.h"
#include "verbs/story.h"

#include <internal/opcodes.h>
#include <roce/mad.h>
#include <roce/wire.h>

void rf_vb_add_lag(struct rf_run *run, void *state, const struct rf_step *step)
{
    struct rf_vb_choices *choices =
        ((struct rf_vb_world *)state)->sides[step->arguments[0]].choices;

    (void)run;
    if (choices->lag_count < RF_VB_MAX_LAGS)
        choices->lags[choices->lag_count++] =
            (struct rf_vb_lag){.packet = choices->packets + step->arguments[1],
                               .span = step->arguments[2] * RF_MICROSECOND + RF_REORDER_DELAY};
}

static bool is_response(const struct roce_headers *headers)
{
    return roce_opcode_traits(headers->opcode) & ROCE_IS_RESPONSE;
}

static void hold_beyond(struct rf_vb_world *world, unsigned node, uint64_t time)
{
    if (node < world->side_count && world->sides[node].awaits_cm_until <= time)
        world->sides[node].awaits_cm_until = time + 1;
}

static void have_receiver_await(struct rf_vb_world *world, const struct rf_vb_lag *lag)
{
    if (lag->until && (lag->dest_qp == ROCE_GSI_QPN || lag->of_responses))
        hold_beyond(world, lag->receiver, lag->until);
}

/* Linux takes far longer to end a process than to deliver its CM's last messages. So the others
 * wait for those, and do not see the process's sockets close before them. */
void rf_vb_await_last_messages(const struct rf_vb_side *side)
{
    struct rf_vb_world *world = side->world;

    if (rf_sim_in_flight(world->run)) {
        RF_VB_EACH_SIDE (other, world)
            hold_beyond(world, other->node, rf_now(world->run) + RF_LINK_LATENCY);
    }
    for (unsigned i = 0; i < side->choices->lag_count; i++)
        have_receiver_await(world, &side->choices->lags[i]);
}

static void begin(const struct rf_vb_side *side, struct rf_vb_lag *lag, unsigned receiver,
                  const struct roce_headers *headers)
{
    struct rf_run *run = side->world->run;
    const char *span = rf_vb_span_text(lag->span);

    lag->until = rf_now(run) + lag->span;
    lag->receiver = receiver;
    lag->dest_qp = headers->dest_qp;
    lag->of_responses = is_response(headers);
    rf_note(run, side->node, "lag", &lag->span, 1);
    if (lag->dest_qp == ROCE_GSI_QPN)
        rf_vb_tell_fault(side, "its CM's messages lag by %s, so data may overtake them", span);
    else
        rf_vb_tell_fault(side, "its %s for QP 0x%x lag by %s, from an %s on",
                         lag->of_responses ? "responses" : "requests", lag->dest_qp, span,
                         roce_wire_opcode_name(headers->opcode));
    rf_vb_note_delay(side->world, lag->span);
    if (side->ended)
        have_receiver_await(side->world, lag);
}

/* A device acknowledges a message before its application can answer that by disconnecting. */
static bool stays_behind(const struct rf_vb_lag *lag, unsigned receiver,
                         const struct roce_headers *headers)
{
    if (lag->receiver != receiver)
        return false;
    if (headers->dest_qp == ROCE_GSI_QPN && lag->of_responses)
        return true;
    return headers->dest_qp == lag->dest_qp && is_response(headers) == lag->of_responses;
}

static bool is_down(const struct rf_vb_world *world, unsigned node)
{
    return node < world->side_count && world->sides[node].choices->port_returns.running;
}

uint64_t rf_vb_arrival(void *state, unsigned sender, unsigned receiver, const uint8_t *packet,
                       size_t length)
{
    const struct rf_vb_world *world = state;
    struct rf_vb_choices *choices = world->sides[sender].choices;
    unsigned number = choices->packets++;
    struct roce_headers headers;
    uint64_t arrival = 0;
    size_t payload;

    if (is_down(world, sender) || is_down(world, receiver))
        return ROCE_NEVER;
    if (!choices->lag_count || roce_wire_decode(packet, length, &headers, &payload))
        return 0;
    for (struct rf_vb_lag *lag = choices->lags; lag < choices->lags + choices->lag_count; lag++) {
        if (lag->packet == number)
            begin(choices->side, lag, receiver, &headers);
        if (lag->until > arrival && stays_behind(lag, receiver, &headers))
            arrival = lag->until;
    }
    return arrival > rf_now(world->run) ? arrival : 0;
}
