/* Stands between a sound engine and the wire oracle, and changes what the oracle is told, so that
 * the engine seems to have a fault. */
#ifndef TESTS_WIRE_SABOTEUR_H
#define TESTS_WIRE_SABOTEUR_H

#include "support/fixture.h"

enum deed {
    DEED_NONE,
    DEED_HEADER,    /* sets a field of a packet's headers, and seals it again */
    DEED_BYTE,      /* inverts bit 0 of a packet's byte, and seals it again unless it is the ICRC */
    DEED_ATTRIBUTE, /* sets a field in every modify call */
    DEED_OUTCOME,   /* of the responder's step */
    DEED_FENCE,     /* adds the flag to a posted request */
    DEED_EARLY,     /* by `value` nanoseconds */
    DEED_HIDE,
    DEED_TWICE,
};

struct sabotage {
    enum roce_event_type event;
    uint8_t opcode; /* of a packet or a step */
    unsigned skip;  /* such events that pass first */
    enum deed deed;
    int offset; /* of the field or byte; a negative one counts from the packet's end */
    size_t size;
    uint64_t value;
};

#define FIELD_OF(type, field) offsetof(type, field), sizeof(((type *)NULL)->field)
#define SET_HEADER(field, value) DEED_HEADER, FIELD_OF(struct roce_headers, field), value
#define SET_ATTRIBUTE(field, value)                                                                \
    ROCE_EVENT_CALL, 0, 0, DEED_ATTRIBUTE, FIELD_OF(struct roce_qp_attr, field), value
#define DO(deed) deed, 0, 0, 0
#define FLIP(offset) DEED_BYTE, offset, 0, 0
#define SENT(opcode, skip) ROCE_EVENT_PACKET_OUT, opcode, skip
#define TAKEN(opcode, skip) ROCE_EVENT_PACKET_TAKEN, opcode, skip
#define DECIDED(opcode, skip, outcome) ROCE_EVENT_STEP, opcode, skip, DEED_OUTCOME, 0, 0, outcome

/* A fixture whose only oracle is the wire's, behind this sabotage. It must outlive the fixture. */
struct fixture *open_sabotaged(const struct sabotage *sabotage, bool ipv6);

#endif
