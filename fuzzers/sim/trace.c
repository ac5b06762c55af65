/* The text trace: SECONDS NODE KIND DETAILS, flushed line by line so that a crash loses nothing. */
#include "sim/trace.h"
#include "sim/run.h"

#include <roce/cm.h>

#include <inttypes.h>

/* The nodes are a, b, c and so on. A line that is no node's has RF_ANY_SENDER. */
static void begin_line(const struct rf_run *run, unsigned node)
{
    const char letter[] = {(char)('a' + node), '\0'};
    const char *name = node < run->node_count ? letter : node == run->node_count ? "peer" : "-";

    fprintf(run->options.trace, "%" PRIu64 ".%09" PRIu64 " %s ", run->now / RF_SECOND,
            run->now % RF_SECOND, name);
}

static void end_line(FILE *file)
{
    fputc('\n', file);
    rf_flush(file, "the trace");
}

/* These would only repeat the line before or after them, or say that nothing happened. */
static bool is_left_out(const struct rf_event *event)
{
    if (event->type != RF_EVENT_ENGINE)
        return false;

    const struct roce_event *inner = event->engine;

    return inner->type == ROCE_EVENT_PACKET_OUT || inner->type == ROCE_EVENT_PACKET_TAKEN ||
           inner->type == ROCE_EVENT_RELEASE || inner->type == ROCE_EVENT_POLL_EMPTY ||
           (inner->type >= ROCE_EVENT_CM_BEGIN && inner->type <= ROCE_EVENT_CM_HANDLER) ||
           (inner->type == ROCE_EVENT_FREE && inner->kind == ROCE_OBJECT_PACKET) ||
           (inner->type == ROCE_EVENT_STEP && inner->step.role == ROCE_ROLE_PORT &&
            inner->step.outcome == ROCE_OUTCOME_OK);
}

static void print_memory(FILE *file, const struct rf_event *event)
{
    static const char *const kinds[] = {
        [RF_EVENT_BUFFER_CREATED] = "buffer", [RF_EVENT_BUFFER_FREED] = "buffer_freed",
        [RF_EVENT_APP_WRITE] = "app_write",   [RF_EVENT_ENGINE_READ] = "read",
        [RF_EVENT_ENGINE_WRITE] = "write",
    };

    fprintf(file, "%s %#" PRIx64 " len=%zu", kinds[event->type], event->memory.address,
            event->memory.length);
    if (event->memory.access && !event->memory.bytes)
        fputs(" unmapped", file);
}

static void print_link(const struct rf_run *run, const struct rf_event *event)
{
    static const char *const fates[] = {
        [RF_FATE_DROP] = "lost",      [RF_FATE_DUPLICATE] = "duplicated",
        [RF_FATE_DELAY] = "delayed",  [RF_FATE_CORRUPT] = "corrupted",
        [RF_FATE_REFUSE] = "refused", [RF_FATE_MARK] = "marked",
    };
    enum rf_fate fate = event->link.fate;
    FILE *file = run->options.trace;

    if (fate != RF_FATE_REFUSE)
        rf_trace_packet(file, "tx", event->link.data, event->link.length);
    if (fate == RF_FATE_DELIVER)
        return;
    if (fate != RF_FATE_REFUSE) {
        end_line(file);
        begin_line(run, event->node);
    }
    rf_trace_packet(file, fates[fate], event->link.data, event->link.length);
}

static void print_details(const struct rf_run *run, const struct rf_event *event)
{
    static const char *const faults[] = {"allocation", "number", "pin", "resolve", "stall"};
    static const char *const phases[] = {"program", "heal", "settled", "cut", "teardown", "end"};
    FILE *file = run->options.trace;

    switch (event->type) {
    case RF_EVENT_ENGINE:
        rf_trace_engine_event(file, event->engine);
        break;
    case RF_EVENT_LINK:
        print_link(run, event);
        break;
    case RF_EVENT_PEER_RECEIVE:
        rf_trace_packet(file, "rx", event->link.data, event->link.length);
        break;
    case RF_EVENT_FAULT:
        fprintf(file, "fault %s", faults[event->fault]);
        break;
    case RF_EVENT_PHASE:
        fprintf(file, "phase %s", phases[event->phase]);
        break;
    case RF_EVENT_STEP:
        fprintf(file, "step %zu %s", event->step.index, event->step.name);
        break;
    case RF_EVENT_NOTE:
        fprintf(file, "note %s", event->note.name);
        for (size_t i = 0; i < event->note.count; i++)
            fprintf(file, " %" PRIu64, event->note.values[i]);
        break;
    default:
        print_memory(file, event);
        break;
    }
}

void rf_trace_event(const struct rf_run *run, const struct rf_event *event)
{
    bool global = event->type == RF_EVENT_PHASE || event->type == RF_EVENT_STEP;

    if (is_left_out(event))
        return;
    begin_line(run, global ? RF_ANY_SENDER : event->node);
    print_details(run, event);
    end_line(run->options.trace);
}

bool rf_sim_traces_calls(const struct rf_run *run)
{
    return run->options.trace && run->options.traces_calls;
}

void rf_sim_trace_line(const struct rf_run *run, unsigned node, const char *text)
{
    begin_line(run, node);
    fputs(text, run->options.trace);
    end_line(run->options.trace);
}

static void print_endpoint(FILE *file, const char *label, const struct roce_cm_address *address)
{
    bool brackets = !roce_gid_is_ipv4(&address->ip);

    fprintf(file, " %s=%s", label, brackets ? "[" : "");
    rf_trace_gid(file, &address->ip);
    fprintf(file, "%s:%u", brackets ? "]" : "", address->port);
}

static void print_cm_id(FILE *file, const struct roce_cm_id *id)
{
    struct roce_cm_info info;

    roce_cm_query(id, &info);
    fprintf(file, "cm_id #%u state=%s connection=%s ps=%s", roce_handle(id),
            roce_cm_id_state_name(info.state), roce_cm_state_name(info.connection_state),
            info.port_space == ROCE_CM_PS_TCP ? "TCP" : "UDP");
    print_endpoint(file, "src", &info.source);
    print_endpoint(file, "dst", &info.destination);
    fprintf(file, " qp=0x%x pid=%u", info.qp_num, info.owner);
}

void rf_sim_trace_finding(struct rf_run *run, const char *name)
{
    FILE *file = run->options.trace;

    if (!file || run->finding_traced)
        return;
    run->finding_traced = true;
    begin_line(run, RF_ANY_SENDER);
    fprintf(file, "finding %s", name);
    end_line(file);
    for (unsigned node = 0; node < run->node_count; node++) {
        const struct roce_engine *engine = run->nodes[node].engine;

        for (const struct roce_cm_id *id = NULL; engine && (id = roce_cm_next_id(engine, id));) {
            begin_line(run, node);
            print_cm_id(file, id);
            end_line(file);
        }
    }
}
