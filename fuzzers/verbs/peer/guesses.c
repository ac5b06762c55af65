/* A missing check makes no comparison, and so gives no hint. These are the lies that such code is
 * most likely to trip over: a field at a boundary, a string without an end, another length. */
#include "verbs/peer/hints.h"

enum {
    KNOWN = 251,
    HEADER_BYTES = 64,
    EARLY_MESSAGES = 16, /* a protocol shows most of itself in its first few */
    SMALL = 16,
    MOST_FAVOUR = 32,
};

static struct rf_vb_sample known[KNOWN];
static uint8_t favour[KNOWN];

static size_t slot_of(unsigned node, bool is_private_data, uint32_t number)
{
    return (number * 2 * RF_MAX_NODES + 2 * node + is_private_data) % KNOWN;
}

static const struct rf_vb_sample *message_of(const struct rf_vb_lie *lie)
{
    bool is_private_data = lie->kind == RF_VB_CHANGE_PRIVATE_DATA;
    const struct rf_vb_sample *sample = &known[slot_of(lie->node, is_private_data, lie->number)];
    const struct rf_vb_message *message = &sample->message;

    return message->receivers && message->node == lie->node && message->number == lie->number &&
                   message->is_private_data == is_private_data
               ? sample
               : NULL;
}

/* One that has no value and no data yet. */
static struct rf_vb_lie lie_about(const struct rf_vb_message *message)
{
    return (struct rf_vb_lie){rf_vb_kind_for_bytes(message), message->node,
                              .number = message->number};
}

void rf_vb_learn_message(const struct rf_vb_sample *sample, const struct rf_vb_input *input)
{
    const struct rf_vb_message *message = &sample->message;
    const struct rf_vb_lie lie = lie_about(message);
    bool is_new = !message_of(&lie);

    known[slot_of(message->node, message->is_private_data, message->number)] = *sample;
    if (is_new && message->number < EARLY_MESSAGES / 2)
        rf_vb_sweep(&lie, input, RF_VB_STRONG_HINT + 3 - (int)message->number);
}

void rf_vb_favour_message(const struct rf_vb_lie *lie)
{
    const struct rf_vb_sample *sample = message_of(lie);

    if (sample && favour[sample - known] < MOST_FAVOUR)
        favour[sample - known]++;
}

/* The first pass writes values that differ, and so can be told from all else in the receiver's
 * comparisons. A field may have a neighbour that is checked, so the others are narrower. */
void rf_vb_sweep(const struct rf_vb_lie *lie, const struct rf_vb_input *input, int worth)
{
    static const struct {
        uint8_t width;
        uint8_t end;
        bool is_all_ones;
    } passes[] = {{4, HEADER_BYTES, false},
                  {4, HEADER_BYTES, true},
                  {2, 2 * SMALL, false},
                  {1, SMALL, false}};
    const struct rf_vb_sample *sample = message_of(lie);
    struct rf_random random = {rf_vb_digest_of(lie, lie->data)};

    for (int pass = 0; sample && pass < (int)(sizeof(passes) / sizeof(*passes)); pass++) {
        struct rf_vb_proposal proposal = {lie_about(&sample->message), .goes_under = true};
        struct rf_vb_lie *field = &proposal.lie;

        field->length = passes[pass].width;
        for (; field->value < rf_min(sample->message.given, passes[pass].end);
             field->value += field->length) {
            for (size_t i = 0; i < field->length; i++)
                proposal.data[i] =
                    passes[pass].is_all_ones ? UINT8_MAX : rf_bits(&random) | (INT8_MAX + 1);
            rf_vb_offer_hint(&proposal, input, (uint32_t)rf_bits(&random),
                             worth - (int)(field->value / SMALL) - !!pass);
        }
    }
}

/* Code that sends no private data seldom looks at any. */
static const struct rf_vb_sample *any_message(struct rf_random *random, unsigned liars)
{
    const struct rf_vb_sample *chosen = NULL;
    uint64_t total = 0;

    for (size_t i = 0; i < KNOWN; i++) {
        const struct rf_vb_message *message = &known[i].message;
        unsigned early = message->is_private_data && !message->given ? 1 : EARLY_MESSAGES;

        if (message->receivers && (liars >> message->node & 1) &&
            rf_prefer(random, &total, 1 + early / (1 + message->number) + 2 * favour[i]))
            chosen = &known[i];
    }
    return chosen;
}

/* A value for a field of `width` bytes, in a message of `length`. */
static uint64_t boundary(struct rf_random *random, unsigned width, uint64_t old, uint64_t length)
{
    uint64_t top = UINT64_C(1) << (8 * width - 1) % 64;
    uint64_t power = UINT64_C(1) << rf_below(random, 8 * width);
    uint64_t near = rf_below(random, 3) - 1;
    uint64_t small = 1 + rf_below(random, SMALL);
    /* Some overflow when a header's size is added, or when they are multiplied by an entry's. A
     * random one can be told from all else in the receiver's comparisons. */
    const uint64_t values[] = {
        0,
        UINT64_MAX,
        UINT64_MAX,
        -small,
        top - 1,
        top,
        small,
        (top >> rf_below(random, 5)) + old,
        top + old,
        old + 1,
        old - 1,
        2 * old,
        old + small,
        power,
        power + near,
        length + near,
        rf_bits(random),
        UINT8_MAX & rf_bits(random),
        UINT16_MAX & rf_bits(random),
    };

    return RF_ANY(random, values);
}

/* A header comes first, and a field often belongs with the one before it. */
static uint32_t pick_offset(struct rf_random *random, const struct rf_vb_message *message,
                            unsigned width, const struct rf_vb_lie *earlier)
{
    uint32_t used = message->given && rf_below(random, 8) ? message->given : message->length;
    uint32_t offset = rf_below(random, rf_min(used, SMALL << rf_below(random, 4)));

    if (earlier && earlier->length && earlier->kind != RF_VB_CHANGE_LENGTH && !rf_below(random, 3))
        offset = earlier->value + earlier->length + rf_below(random, SMALL) / width * width;
    else if (!rf_below(random, 6))
        offset = rf_below(random, used);
    else if (!rf_below(random, 12))
        offset = used - 1 - rf_below(random, rf_min(used, SMALL));
    offset = rf_min(offset, message->length - 1);
    return rf_below(random, 8) ? offset / width * width : offset;
}

static uint64_t read_field(const struct rf_vb_sample *sample, uint32_t offset, unsigned width,
                           bool is_big_endian)
{
    uint64_t value = 0;

    for (unsigned i = 0; i < width; i++) {
        uint32_t at = offset + (is_big_endian ? i : width - 1 - i);

        value = value << 8 | (at < sample->count ? sample->bytes[at] : 0);
    }
    return value;
}

static void change_field(struct rf_random *random, const struct rf_vb_sample *sample,
                         const struct rf_vb_lie *earlier, struct rf_vb_proposal *proposal)
{
    static const unsigned widths[] = {1, 1, 2, 2, 4, 4, 4, 8};
    unsigned width = RF_ANY(random, widths);
    uint32_t offset = pick_offset(random, &sample->message, width, earlier);

    if (earlier && earlier->kind == proposal->lie.kind && earlier->length - 1 < sizeof(uint64_t) &&
        !rf_below(random, 4)) {
        offset = earlier->value;
        width = earlier->length;
    }

    uint64_t little = read_field(sample, offset, width, false);
    uint64_t big = read_field(sample, offset, width, true);
    /* Numbers are mostly small, which tells their byte order. */
    bool is_big = little == big || !rf_below(random, 8) ? rf_below(random, 2) : big < little;
    uint64_t value = boundary(random, width, is_big ? big : little, sample->message.length);

    proposal->lie.value = offset;
    proposal->lie.length = width;
    for (unsigned i = 0; i < width; i++)
        proposal->data[is_big ? width - 1 - i : i] = (uint8_t)(value >> 8 * i);
}

static uint8_t filler(struct rf_random *random)
{
    static const uint8_t fillers[] = {'A', 'A', '9', UINT8_MAX, UINT8_MAX, 0};

    return RF_ANY(random, fillers);
}

static bool is_text(uint8_t byte)
{
    return byte >= ' ' && byte <= '~';
}

/* Takes a string's end away: it fills the zeroes behind it, or all the rest of the message. */
static void run_on(struct rf_random *random, const struct rf_vb_sample *sample,
                   struct rf_vb_proposal *proposal)
{
    const uint8_t *bytes = sample->bytes;
    uint32_t start = pick_offset(random, &sample->message, sizeof(uint32_t), NULL);
    uint64_t total = 1;

    for (uint32_t at = 2; at < sample->count; at++) {
        if (!bytes[at] && is_text(bytes[at - 1]) && is_text(bytes[at - 2]) &&
            rf_prefer(random, &total, 2))
            start = at;
    }

    uint32_t end = start + 1;

    while (end < sample->count && !bytes[end])
        end++;
    proposal->lie.value = start;
    proposal->lie.more =
        (end >= sample->count || rf_below(random, 2) ? sample->message.length : end) - 1 - start;
    proposal->lie.length = 1;
    proposal->data[0] = filler(random);
}

static void scramble(struct rf_random *random, const struct rf_vb_message *message,
                     const struct rf_vb_lie *earlier, struct rf_vb_proposal *proposal)
{
    struct rf_vb_lie *lie = &proposal->lie;

    lie->value = pick_offset(random, message, sizeof(uint32_t), earlier);
    lie->length =
        rf_min(sizeof(proposal->data) >> rf_below(random, 3), message->length - lie->value);
    for (size_t i = 0; i < lie->length; i++)
        proposal->data[i] = (uint8_t)rf_bits(random);
}

static void change_length(struct rf_random *random, const struct rf_vb_message *message,
                          struct rf_vb_proposal *proposal)
{
    uint64_t old = message->length;
    uint64_t power = UINT64_C(1) << rf_below(random, 17);
    const uint64_t lengths[] = {0,
                                rf_below(random, SMALL),
                                rf_below(random, old),
                                old - 1,
                                old + 1,
                                old + rf_below(random, HEADER_BYTES),
                                2 * old,
                                power,
                                power - rf_below(random, HEADER_BYTES)};
    uint64_t length = RF_ANY(random, lengths);

    proposal->lie.kind = RF_VB_CHANGE_LENGTH;
    proposal->lie.value = length <= RF_VB_LONGEST_LIE ? length : 1;
    proposal->data[0] = filler(random);
    proposal->lie.length = proposal->lie.value > old && proposal->data[0];
}

static void change_immediate(struct rf_random *random, const struct rf_vb_message *message,
                             struct rf_vb_proposal *proposal)
{
    uint32_t old = message->immediate;
    bool is_swapped = rf_below(random, 4) ? __builtin_bswap32(old) < old : rf_below(random, 2);
    /* It often holds several fields. */
    unsigned width = rf_below(random, 2) ? sizeof(old) : 1 + rf_below(random, 3);
    unsigned shift = 8 * rf_below(random, sizeof(old) - width + 1);
    uint32_t mask = (uint32_t)((UINT64_C(1) << 8 * width) - 1) << shift;
    uint32_t value = is_swapped ? __builtin_bswap32(old) : old;

    value = (value & ~mask) |
            (boundary(random, width, (value & mask) >> shift, message->length) << shift & mask);
    proposal->lie.kind = RF_VB_CHANGE_IMMEDIATE;
    proposal->lie.value = is_swapped ? __builtin_bswap32(value) : value;
}

bool rf_vb_guess(struct rf_random *random, unsigned liars, const struct rf_vb_lie *earlier,
                 struct rf_vb_proposal *proposal)
{
    const struct rf_vb_sample *sample = earlier ? message_of(earlier) : any_message(random, liars);

    if (!sample)
        return false;

    const struct rf_vb_message *message = &sample->message;

    *proposal = (struct rf_vb_proposal){.lie = lie_about(message)};
    if (message->has_immediate && !rf_below(random, 3))
        change_immediate(random, message, proposal);
    else if (!message->is_private_data && !message->is_read &&
             (!message->length || !rf_below(random, 6)))
        change_length(random, message, proposal);
    else if (!message->length)
        return false;
    else if (rf_below(random, 5))
        change_field(random, sample, earlier, proposal);
    else if (rf_below(random, 4))
        run_on(random, sample, proposal);
    else
        scramble(random, message, earlier, proposal);
    return true;
}
