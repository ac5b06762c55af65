/* Finds the operands of a side's comparisons in the messages that it was sent. Where one of them
 * stands in a message, the other is worth trying in its place. */
#include "verbs/peer/hints.h"

#include <string.h>

enum {
    RECENT = 16,           /* the messages in which an operand is looked for */
    WATCHED_MESSAGES = 48, /* of one run */
    EARLY_RUNS = 256,      /* are all watched */
    LATER_ODDS = 16,
    MAX_OCCURRENCES = 24, /* of a byte in a message, from its start on */
    PLACES = 1 << 14,
    /* A comparison is looked for in unchanged messages ever more rarely, down to these odds. */
    LOOKS_AT_FULL_RATE = 32,
    RAREST_LOOK = 32,
    THOROUGH_LOOKS = 8,
    IMMEDIATE_BYTES = 4,
};

/* What makes a hint worth more. */
enum {
    FOR_A_BYTE = 2, /* of the operand that was found, and of a constant that replaces it */
    COUNTED_BYTES = 3,
    FOR_ONE_PLACE = 2,
    FOR_CHANGED_BYTES = 3,
    FOR_THE_VERY_OPERAND = 4, /* and not its neighbour */
};

/* A sample, or a message's immediate data, with a list of the places of each byte value. */
struct recent {
    struct rf_vb_sample sample; /* first, so that it leads here */
    bool is_immediate;
    uint16_t first[UINT8_MAX + 1]; /* an offset plus one, or 0 */
    uint16_t next[RF_VB_SAMPLE_BYTES];
};

static struct {
    bool is_watched;
    bool must_watch;
    unsigned runs;
    struct rf_random random;
    struct rf_vb_input input;
    struct rf_vb_lie constants[RF_VB_MAX_LIES]; /* among its lies */
    unsigned constant_count;
    unsigned messages;      /* that this run has had */
    unsigned first_message; /* that is watched */
    unsigned most_messages; /* of any watched run */
    unsigned recent_count;  /* of this run, and so maybe more than are kept */
    struct recent recent[RECENT];
    uint16_t looks[PLACES];
} watch;

/* An operand to look for, and the other one. */
struct search {
    const struct rf_vb_comparison *comparison;
    const uint8_t *seen;
    const uint8_t *wanted;
    unsigned size;
    unsigned wanted_size;
    unsigned needed; /* so many bytes must match */
    bool only_changed;
    bool offers_all; /* of its matches, and not only one */
};

struct match {
    const struct recent *in;
    unsigned offset; /* of the operand's first byte, which for a number is the lowest */
    unsigned length;
    bool is_reversed;
    bool is_alone; /* no other is nearly as good */
};

static bool is_number(const struct rf_vb_comparison *comparison)
{
    return comparison->kind <= RF_VB_CONSTANT;
}

static uint64_t number_of(const uint8_t *bytes, unsigned size)
{
    uint64_t value = 0;

    while (size--)
        value = value << 8 | bytes[size];
    return value;
}

/* Code widens a field before it compares it. This gives the least that the field can have had. */
static unsigned narrowest(const uint8_t *bytes, unsigned size)
{
    bool is_negative = bytes[size - 1] == UINT8_MAX;

    while (size > 1 && (is_negative ? bytes[size - 1] == UINT8_MAX && bytes[size - 2] > INT8_MAX
                                    : !bytes[size - 1]))
        size--;
    return size;
}

static bool may_hold(const struct recent *recent, const struct search *search)
{
    const struct rf_vb_message *message = &recent->sample.message;

    return (message->receivers >> search->comparison->node % RF_MAX_NODES & 1) &&
           (message->is_changed || !search->only_changed);
}

static unsigned matching_length(const struct search *search, const struct match *match)
{
    const struct rf_vb_sample *sample = &match->in->sample;
    const uint8_t *start = sample->bytes + match->offset;
    unsigned most = rf_min(search->size,
                           match->is_reversed ? match->offset + 1 : sample->count - match->offset);
    unsigned length = 1;

    while (length < most &&
           *(match->is_reversed ? start - length : start + length) == search->seen[length])
        length++;
    /* A field mostly has the size of a C type. */
    while (is_number(search->comparison) && length > search->needed && (length & (length - 1)))
        length--;
    return length;
}

static unsigned start_of(const struct match *match)
{
    return match->is_reversed ? match->offset + 1 - match->length : match->offset;
}

/* If the receiver compares what a lie has written, that is hardly by chance. */
static bool is_in_changed_bytes(const struct search *search, const struct match *match)
{
    const struct rf_vb_message *message = &match->in->sample.message;

    return !match->in->is_immediate && search->seen[0] && match->offset >= message->changed_from &&
           match->offset < message->changed_to;
}

/* A long match is less likely to be by chance. Fields are mostly aligned, and in a header. */
static uint64_t weight_of(const struct search *search, const struct match *match, unsigned age)
{
    const struct rf_vb_message *message = &match->in->sample.message;
    uint64_t weight = match->length * match->length;

    weight *= start_of(match) % match->length ? 1 : 4;
    weight *= start_of(match) < rf_min(message->given, RF_VB_OPERAND_BYTES) ? 4 : 1;
    weight *= message->is_changed ? 2 : 1;
    weight *= is_in_changed_bytes(search, match) ? 16 : 1;
    return weight * (age < 2 ? 4 : 1);
}

static int worth_of(const struct search *search)
{
    unsigned telling = 0;

    for (unsigned i = 0; i < search->needed; i++)
        telling += search->seen[i] != 0;

    int worth = FOR_A_BYTE * (int)rf_min(telling, COUNTED_BYTES);

    if (search->comparison->kind != RF_VB_NUMBERS)
        worth += FOR_A_BYTE * (int)rf_min(is_number(search->comparison)
                                              ? narrowest(search->wanted, search->wanted_size)
                                              : search->wanted_size,
                                          COUNTED_BYTES);
    return worth;
}

/* One branch may test several constants, and then coverage rewards none but the last. So a constant
 * is tried anew beside each set of others. */
static uint64_t constants_beside(const struct rf_vb_lie *lie)
{
    uint64_t digest = 0;

    for (const struct rf_vb_lie *other = watch.constants;
         other < watch.constants + watch.constant_count; other++) {
        if (other->kind == lie->kind && other->number == lie->number &&
            (other->value >= lie->value + lie->length ||
             lie->value >= other->value + other->length))
            digest += rf_vb_digest_of(other, other->data);
    }
    return digest;
}

/* Proposes these bytes for the place of the match. */
static void offer_bytes(const struct search *search, const struct match *match,
                        const uint8_t *bytes, unsigned count, bool is_exact)
{
    const struct rf_vb_sample *sample = &match->in->sample;
    const struct rf_vb_message *message = &sample->message;
    struct rf_vb_proposal proposal = {.lie = {rf_vb_kind_for_bytes(message), message->node,
                                              message->number, start_of(match), .length = count}};
    bool differs = false;

    for (unsigned i = 0, at = start_of(match); i < count; i++, at++) {
        proposal.data[i] = bytes[match->is_reversed ? count - 1 - i : i];
        differs |= at >= sample->count || proposal.data[i] != sample->bytes[at];
    }
    if (match->in->is_immediate) {
        uint32_t value = 0;

        for (unsigned at = 0, i = -start_of(match); at < IMMEDIATE_BYTES; at++, i++)
            value = value << 8 | (i < count ? proposal.data[i] : sample->bytes[at]);
        proposal = (struct rf_vb_proposal){
            .lie = {RF_VB_CHANGE_IMMEDIATE, message->node, message->number, .value = value}};
    }
    proposal.is_constant = is_exact && search->comparison->kind != RF_VB_NUMBERS;
    proposal.context = proposal.is_constant && count > 1 ? constants_beside(&proposal.lie) : 0;

    int worth = worth_of(search) + (is_exact ? FOR_THE_VERY_OPERAND : 0) +
                (match->is_alone ? FOR_ONE_PLACE : 0);

    if (is_in_changed_bytes(search, match)) {
        worth += FOR_CHANGED_BYTES;
        if (match->length > 1)
            rf_vb_favour_message(&proposal.lie);
    }
    if (differs)
        rf_vb_offer_hint(&proposal, &watch.input, search->comparison->place, worth);
}

/* Proposes the other operand, or for a number one that is `step` from it. */
static void offer(const struct search *search, const struct match *match, int step)
{
    uint8_t bytes[sizeof(uint64_t)];

    if (!is_number(search->comparison)) {
        offer_bytes(search, match, search->wanted, search->wanted_size, true);
        return;
    }

    uint64_t value = number_of(search->wanted, search->size) + step;

    for (unsigned i = 0; i < sizeof(bytes); i++)
        bytes[i] = (uint8_t)(value >> 8 * i);
    offer_bytes(search, match, bytes, match->length, !step);
}

/* The comparison may be one of order, so the likeliest match also gets the number's neighbours. */
static void offer_matches(const struct search *search)
{
    struct match best;
    uint64_t total = 0;
    uint64_t best_weight = 0;

    for (unsigned age = 0; age < rf_min(watch.recent_count, RECENT); age++) {
        const struct recent *recent = &watch.recent[(watch.recent_count - 1 - age) % RECENT];
        unsigned at = may_hold(recent, search) ? recent->first[search->seen[0]] : 0;

        for (unsigned i = 0; at && i < MAX_OCCURRENCES; i++, at = recent->next[at - 1]) {
            for (unsigned reversed = 0; reversed <= is_number(search->comparison); reversed++) {
                struct match match = {recent, at - 1, .is_reversed = reversed};

                match.length = matching_length(search, &match);
                if (match.length < search->needed + (reversed && search->needed == 1))
                    continue;

                uint64_t weight = weight_of(search, &match, age);

                if (search->offers_all && !(start_of(&match) % rf_min(match.length, 2)))
                    offer(search, &match, 0);
                if (rf_prefer(&watch.random, &total, weight)) {
                    best = match;
                    best_weight = weight;
                }
            }
        }
    }
    if (!total)
        return;
    best.is_alone = 2 * best_weight > total;
    offer(search, &best, 0);
    for (int step = -1; step <= 1 && is_number(search->comparison); step += 2)
        offer(search, &best, step);
}

/* The number may be a completion's byte_len, which for a datagram counts the GRH. */
static void offer_lengths(const struct search *search)
{
    uint64_t seen = number_of(search->seen, search->size);

    for (unsigned i = 0; i < rf_min(watch.recent_count, RECENT); i++) {
        const struct rf_vb_message *message = &watch.recent[i].sample.message;
        unsigned header = message->is_datagram && seen > message->length ? ROCE_GRH_BYTES : 0;

        if (message->is_private_data || message->is_read || seen != message->length + header ||
            !may_hold(&watch.recent[i], search))
            continue;
        for (int step = -1; step <= 1; step++) {
            uint64_t length = number_of(search->wanted, search->size) - header + step;
            const struct rf_vb_proposal proposal = {.lie = {RF_VB_CHANGE_LENGTH, message->node,
                                                            message->number,
                                                            .value = (uint32_t)length}};

            if (length != message->length && length <= UINT16_MAX)
                rf_vb_offer_hint(&proposal, &watch.input, search->comparison->place,
                                 worth_of(search) + FOR_ONE_PLACE + FOR_THE_VERY_OPERAND);
        }
    }
}

/* A process may have written anything to the log. */
static void examine(const struct rf_vb_comparison *comparison)
{
    uint16_t *looks = &watch.looks[comparison->place % (PLACES - 1)];
    unsigned most = is_number(comparison) ? sizeof(uint64_t) : RF_VB_OPERAND_BYTES;
    bool only_changed = rf_below(&watch.random, 1 + *looks / LOOKS_AT_FULL_RATE);
    bool is_new = *looks < THOROUGH_LOOKS || (watch.constant_count && !only_changed);

    *looks += !only_changed && *looks < LOOKS_AT_FULL_RATE * (RAREST_LOOK - 1);
    for (unsigned which = comparison->kind == RF_VB_CONSTANT; which < 2; which++) {
        struct search search = {comparison,
                                comparison->operands[which],
                                comparison->operands[!which],
                                rf_min(comparison->sizes[which], most),
                                rf_min(comparison->sizes[!which], most),
                                .only_changed = only_changed};

        if (!search.size || !search.wanted_size)
            return;
        if (is_number(comparison)) {
            unsigned own = narrowest(search.seen, search.size);
            unsigned other = narrowest(search.wanted, search.size);

            search.needed = own > other ? own : other;
            search.offers_all = is_new && comparison->kind == RF_VB_CONSTANT && other > 1;
            offer_lengths(&search);
        } else {
            /* A string may end with its message, and the receiver add the NUL. */
            search.needed = search.size - (search.size > 1 && comparison->kind == RF_VB_STRINGS);
            search.offers_all = is_new;
        }
        offer_matches(&search);
    }
}

static void empty_log(void)
{
    struct rf_vb_comparisons *log = rf_vb_backend_comparisons();

    for (unsigned i = 0; i < rf_min(log->count, RF_VB_MAX_COMPARISONS); i++) {
        log->taken[log->entries[i].slot] = false;
        examine(&log->entries[i]);
    }
    log->count = 0;
}

/* Runs */

void rf_vb_watch_next_run(void)
{
    watch.must_watch = true;
}

bool rf_vb_wants_hints(void)
{
    return watch.is_watched;
}

size_t rf_vb_size_of_last_run(void)
{
    return watch.input.size;
}

void rf_vb_hints_begin(const Rocefuzz__Program *program)
{
    if (!rf_vb_liars)
        return;
    watch.input.size = rocefuzz__program__get_packed_size(program);
    watch.is_watched =
        (watch.must_watch || watch.runs < EARLY_RUNS || !rf_below(&watch.random, LATER_ODDS)) &&
        watch.input.size <= sizeof(watch.input.bytes);
    watch.must_watch = false;
    if (!watch.is_watched)
        return;
    rocefuzz__program__pack(program, watch.input.bytes);
    watch.constant_count = rf_vb_find_constants(program, watch.constants);
    watch.messages = watch.recent_count = watch.first_message = 0;
    if (watch.most_messages > WATCHED_MESSAGES && !rf_below(&watch.random, 4))
        watch.first_message = rf_below(&watch.random, watch.most_messages);
    rf_vb_backend_comparisons()->salt = rf_bits(&watch.random);
    watch.runs++;
}

void rf_vb_hints_end(void)
{
    if (!watch.is_watched)
        return;
    rf_vb_backend_comparisons()->is_open = false;
    empty_log();
    watch.is_watched = false;
    watch.most_messages =
        watch.messages > watch.most_messages ? watch.messages : watch.most_messages;
}

/* Messages */

static struct recent *add_recent(const struct rf_vb_message *message, uint32_t length)
{
    struct recent *recent = &watch.recent[watch.recent_count++ % RECENT];

    recent->sample.message = *message;
    recent->sample.count = rf_min(length, RF_VB_SAMPLE_BYTES);
    recent->is_immediate = false;
    memset(recent->sample.bytes, 0, recent->sample.count);
    return recent;
}

static void index_bytes(struct recent *recent)
{
    memset(recent->first, 0, sizeof(recent->first));
    for (unsigned at = recent->sample.count; at > 0; at--) {
        uint16_t *first = &recent->first[recent->sample.bytes[at - 1]];

        recent->next[at - 1] = *first;
        *first = (uint16_t)at;
    }
}

/* A changed message is watched wherever it comes, and so are those that follow it. */
struct rf_vb_sample *rf_vb_begin_sample(const struct rf_vb_message *message)
{
    if (!watch.is_watched)
        return NULL;

    struct rf_vb_comparisons *log = rf_vb_backend_comparisons();

    empty_log();
    if (message->is_changed && watch.messages - watch.first_message > WATCHED_MESSAGES / 2)
        watch.first_message = watch.messages;
    log->is_open = watch.messages++ - watch.first_message < WATCHED_MESSAGES;
    if (!log->is_open || !message->receivers || !(rf_vb_liars >> message->node & 1) ||
        message->number > RF_VB_MAX_MESSAGE_NUMBER)
        return NULL;
    return &add_recent(message, message->length)->sample;
}

void rf_vb_end_sample(struct rf_vb_sample *sample)
{
    index_bytes((struct recent *)sample);
    if (!sample->message.is_changed)
        rf_vb_learn_message(sample, &watch.input);
    if (!sample->message.has_immediate)
        return;

    struct recent *immediate = add_recent(&sample->message, IMMEDIATE_BYTES);

    immediate->is_immediate = true;
    for (unsigned i = 0; i < IMMEDIATE_BYTES; i++)
        immediate->sample.bytes[i] = (uint8_t)(sample->message.immediate >> 8 * (3 - i));
    index_bytes(immediate);
}
