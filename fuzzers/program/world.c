/* The steps for the link, the clock, the order of work and the host's failures. */
#include "program/steps.h"
#include "program/values.h"

static unsigned sender_of(Rocefuzz__Sender sender)
{
    static const unsigned senders[] = {RF_ANY_SENDER, 0, 1, RF_PEER};

    return RF_PICK(senders, sender);
}

void rf_do_link_fault(struct rf_app *app, const Rocefuzz__LinkFault *step)
{
    static const enum rf_fate fates[] = {RF_FATE_DROP,    RF_FATE_DUPLICATE, RF_FATE_DELAY,
                                         RF_FATE_CORRUPT, RF_FATE_REFUSE,    RF_FATE_MARK};
    const struct rf_link_fault fault = {
        .fate = RF_PICK(fates, step->kind),
        .sender = sender_of(step->sender),
        .skip = step->skip,
        .count = step->count,
        .delay = rf_duration(step->delay),
        .bit = step->bit,
    };

    rf_link_add_fault(app->run, &fault);
}

void rf_do_link_rates(struct rf_app *app, const Rocefuzz__LinkRates *step)
{
    const struct rf_link_rates rates = {step->seed,
                                        {[RF_FATE_DROP] = step->drop,
                                         [RF_FATE_DUPLICATE] = step->duplicate,
                                         [RF_FATE_DELAY] = step->reorder,
                                         [RF_FATE_CORRUPT] = step->corrupt,
                                         [RF_FATE_REFUSE] = step->refuse,
                                         [RF_FATE_MARK] = step->ecn_mark}};

    rf_link_set_rates(app->run, &rates);
}

void rf_do_link_state(struct rf_app *app, const Rocefuzz__LinkState *step)
{
    static const enum rf_link_state states[] = {RF_LINK_UP, RF_LINK_CUT, RF_LINK_HOLD};

    rf_link_set_state(app->run, sender_of(step->sender), RF_PICK(states, step->state));
}

void rf_do_wait(struct rf_app *app, const Rocefuzz__Wait *step)
{
    struct rf_run *run = app->run;
    uint64_t span = rf_duration(step->time);

    if (!step->time) {
        /* Work that is ready may start the timer that is to be waited for. */
        if (!step->stall)
            rf_sim_run(run, RF_ALL_WORK);

        uint64_t deadline = rf_sim_next_deadline(run);

        span = deadline != ROCE_NEVER && deadline > rf_now(run) ? deadline - rf_now(run) : 0;
    }
    if (step->stall)
        rf_sim_stall(run, span);
    else
        rf_sim_advance(run, span);
}

void rf_do_schedule(struct rf_app *app, const Rocefuzz__Schedule *step)
{
    rf_sim_schedule(app->run, &(struct rf_schedule){step->choices, step->n_choices, step->has_seed,
                                                    step->seed, step->preempt, step->fire_timer});
}

void rf_do_preempt(struct rf_app *app, const Rocefuzz__Preempt *step)
{
    uint32_t work = step->has_work ? step->work : RF_MAX_YIELD_WORK;

    rf_sim_preempt(app->run, &(struct rf_preemption){step->skip, step->count, work,
                                                     step->fire_timer, step->steps});
}

void rf_do_fail(struct rf_app *app, const Rocefuzz__Fail *step)
{
    static const enum rf_fault hooks[] = {RF_FAULT_ALLOCATION, RF_FAULT_NUMBER, RF_FAULT_PIN,
                                          RF_FAULT_RESOLVE};

    rf_sim_fail(app->run, RF_PICK(hooks, step->what), step->skip, step->count);
}
