/* The names of the CM's enums, for traces. */
#include "base/core.h"

#include <roce/cm.h>

#define ID_STATE(name) ROCE_NAMED(ROCE_CM_ID_, name)
#define STATE(name) ROCE_NAMED(ROCE_CM_, name)
#define EVENT(name) ROCE_NAMED(ROCE_CM_EVENT_, name)
#define CAUSE(name) ROCE_NAMED(ROCE_CM_CAUSE_, name)

const char *roce_cm_id_state_name(enum roce_cm_id_state state)
{
    static const char *const names[] = {
        ID_STATE(IDLE),           ID_STATE(ADDR_QUERY),     ID_STATE(ADDR_RESOLVED),
        ID_STATE(ROUTE_QUERY),    ID_STATE(ROUTE_RESOLVED), ID_STATE(CONNECT),
        ID_STATE(DISCONNECT),     ID_STATE(ADDR_BOUND),     ID_STATE(LISTEN),
        ID_STATE(DEVICE_REMOVAL), ID_STATE(DESTROYING),
    };

    return ROCE_NAME_IN(names, state);
}

const char *roce_cm_state_name(enum roce_cm_state state)
{
    static const char *const names[] = {
        STATE(IDLE),         STATE(LISTEN),       STATE(REQ_SENT),      STATE(REQ_RCVD),
        STATE(MRA_REQ_SENT), STATE(MRA_REQ_RCVD), STATE(REP_SENT),      STATE(REP_RCVD),
        STATE(MRA_REP_SENT), STATE(MRA_REP_RCVD), STATE(ESTABLISHED),   STATE(DREQ_SENT),
        STATE(DREQ_RCVD),    STATE(TIMEWAIT),     STATE(SIDR_REQ_SENT), STATE(SIDR_REQ_RCVD),
    };

    return ROCE_NAME_IN(names, state);
}

const char *roce_cm_event_name(enum roce_cm_event_type type)
{
    static const char *const names[] = {
        EVENT(ADDR_RESOLVED),   EVENT(ADDR_ERROR),       EVENT(ROUTE_RESOLVED),
        EVENT(CONNECT_REQUEST), EVENT(CONNECT_RESPONSE), EVENT(CONNECT_ERROR),
        EVENT(UNREACHABLE),     EVENT(REJECTED),         EVENT(ESTABLISHED),
        EVENT(DISCONNECTED),    EVENT(DEVICE_REMOVAL),   EVENT(MULTICAST_JOIN),
        EVENT(TIMEWAIT_EXIT),
    };

    return ROCE_NAME_IN(names, type);
}

const char *roce_cm_cause_name(enum roce_cm_cause_type type)
{
    static const char *const names[] = {
        CAUSE(CREATE_ID),    CAUSE(DESTROY_ID),     CAUSE(SET_OPTION), CAUSE(BIND),
        CAUSE(RESOLVE_ADDR), CAUSE(RESOLVE_ROUTE),  CAUSE(LISTEN),     CAUSE(LEAVE_BACKLOG),
        CAUSE(ATTACH_QP),    CAUSE(DETACH_QP),      CAUSE(CONNECT),    CAUSE(ACCEPT),
        CAUSE(REJECT),       CAUSE(ESTABLISH),      CAUSE(NOTIFY),     CAUSE(DISCONNECT),
        CAUSE(JOIN),         CAUSE(LEAVE),          CAUSE(MESSAGE),    CAUSE(TIMEOUT),
        CAUSE(RESOLUTION),   CAUSE(DEVICE_REMOVAL),
    };

    return ROCE_NAME_IN(names, type);
}
