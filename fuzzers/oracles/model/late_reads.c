/* A responder that fetches a READ's data late, as <internal/late_reads.h> says. What it does then
 * depends on the requests that wait behind the READ, so the model keeps those in their order. */
#include "oracles/model/internal.h"

#include <string.h>

void rf_model_noted(struct rf_model *model, const struct rf_event *event)
{
    if (model->node && strcmp(event->note.name, RF_NOTE_READS_LATE) == 0) {
        struct model_object *qp = rf_model_find(model, (uint32_t)event->note.values[0]);

        if (qp)
            ((struct model_qp *)qp)->reads_late = true;
    }
}

void rf_model_request_waits(struct rf_model *model, struct model_qp *qp)
{
    struct model_waiting **end = &qp->responder.waiting;

    while (*end)
        end = &(*end)->next;
    *end = rf_scratch(model->run, sizeof(**end));
    **end = (struct model_waiting){NULL, model->packet.psn, model->packet.action};
}

bool rf_model_is_fetching(const struct model_qp *qp)
{
    const struct model_response *response = &qp->responder.response;

    return qp->reads_late && response->active && !response->replay && !response->begun &&
           response->range.length > 0;
}

bool rf_model_overtakes(const struct model_qp *qp, enum rf_action action, uint32_t psn)
{
    return rf_model_is_fetching(qp) && !qp->responder.out_of_sequence && psn == qp->responder.psn &&
           (action == RF_ACTION_SEND || action == RF_ACTION_WRITE);
}

void rf_model_data_fetched(struct model_qp *qp)
{
    struct model_responder *responder = &qp->responder;
    uint32_t next = responder->psn;
    uint32_t in_use = 1;

    if (!rf_model_is_fetching(qp))
        return;
    for (const struct model_waiting *request = responder->waiting;
         request && !responder->has_excess; request = request->next) {
        if (rf_serial_diff(request->psn, next) < 0)
            continue;
        next = rf_serial_add(request->psn, 1);
        in_use += request->action != RF_ACTION_UNKNOWN && rf_needs_response(request->action);
        responder->has_excess = in_use > qp->attr.max_dest_rd_atomic;
        responder->excess_psn = request->psn;
    }
}
