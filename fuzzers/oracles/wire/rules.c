#include "rules.h"

#include <stdarg.h>
#include <stdio.h>

enum {
    TIMEOUT_UNIT_NS = 4096,
    RNR_UNIT_NS = 10000,
    RNR_LONGEST_UNITS = 65536,
};

const char *rf_rule_name(enum rf_rule rule)
{
#define RULE_NAME(id, name) name,
    static const char *const names[] = {RF_WIRE_RULES(RULE_NAME)};
    return names[rule];
}

void rf_breach(struct rf_judge *judge, enum rf_rule rule, const struct rf_packet *packet,
               const char *format, ...)
{
    static const char *const services[] = {"RC_", "UC_", "RD_", "UD_", "", "XRC_", "", ""};
    char details[RF_DETAILS_BYTES];
    int used = 0;
    va_list values;
    va_start(values, format);
    if (packet && packet->action != RF_ACTION_UNKNOWN)
        used = snprintf(details, sizeof details, "%s%s qp=%#x psn=%#x: ", services[packet->service],
                        rf_opcode_name(packet->opcode), packet->dest_qp, packet->psn);
    /* NOLINTNEXTLINE(clang-analyzer-valist.*): it forgets va_start in a file built twice */
    vsnprintf(details + used, sizeof details - used, format, values);
    va_end(values);
    judge->breach(judge, &(struct rf_breach){rule, details, details + used});
}

uint64_t rf_timeout_ns(uint8_t code)
{
    return (uint64_t)TIMEOUT_UNIT_NS << code;
}

/* The specification's table (9.7.5.2.8) runs 655.36 ms, then 0.01, 0.02, 0.03, 0.04, 0.06, 0.08,
 * 0.12 ms and so on, doubling at every second code. */
uint64_t rf_rnr_delay_ns(uint8_t code)
{
    if (code < 2)
        return (uint64_t)RNR_UNIT_NS * (code ? 1 : RNR_LONGEST_UNITS);
    return (uint64_t)RNR_UNIT_NS * (2 + code % 2) << (code / 2 - 1);
}
