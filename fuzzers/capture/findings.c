#include "findings.h"

#include <ctype.h>
#include <stdio.h>

/* One way to break a rule, on whatever packet. */
struct fault {
    struct fault_key {
        enum rf_rule rule;
        char words[RF_DETAILS_BYTES];
    } key;
    uint32_t number; /* from 1 */
    unsigned flows;
};

struct faulty_flow {
    struct faulty_flow_key {
        struct rf_flow_key flow;
        uint32_t fault;
    } key;
    struct rf_finding *finding; /* NULL if it is not listed */
};

static const struct rf_map faults = {sizeof(struct fault_key), sizeof(struct fault)};
static const struct rf_map faulty_flows = {sizeof(struct faulty_flow_key),
                                           sizeof(struct faulty_flow)};

/* Lengths, PSNs and checksums differ from packet to packet, so a fault is known by the words that
 * describe it. Under two rules, the number is what is wrong. */
static struct fault_key fault_of(const struct rf_breach *breach)
{
    bool keeps_numbers = breach->rule == RF_RULE_header_bits || breach->rule == RF_RULE_syndrome;
    struct fault_key key = {.rule = breach->rule};
    char *end = key.words;
    bool in_number = false;
    for (const char *c = breach->fault; *c; c++) {
        in_number = in_number ? isalnum((unsigned char)*c) : isdigit((unsigned char)*c);
        if (keeps_numbers || !in_number)
            *end++ = *c;
    }
    return key;
}

void rf_findings_add(struct rf_findings *findings, const struct rf_flow_key *flow, uint64_t frame,
                     const struct rf_breach *breach)
{
    struct fault_key key = fault_of(breach);
    struct fault *fault = rf_map_entry(findings->memory, &faults, &key);
    if (!fault->number)
        fault->number = ++findings->faults;

    struct faulty_flow *faulty = rf_map_entry(findings->memory, &faulty_flows,
                                              &(struct faulty_flow_key){*flow, fault->number});
    if (!faulty->finding && fault->flows < RF_FLOWS_PER_FAULT) {
        fault->flows++;
        faulty->finding = rf_memory_allocate(findings->memory, sizeof *faulty->finding);
        faulty->finding->rule = breach->rule;
        snprintf(faulty->finding->details, RF_DETAILS_BYTES, "%s", breach->details);
        *(findings->last ? &findings->last->next : &findings->first) = faulty->finding;
        findings->last = faulty->finding;
    }
    findings->packets++;
    if (!faulty->finding)
        return;
    if (faulty->finding->packets < RF_FRAMES_PER_FINDING)
        faulty->finding->frames[faulty->finding->packets] = frame;
    faulty->finding->packets++;
}
