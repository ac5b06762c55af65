/* Properties of the mutator, each over many seeds. */
#include "mutate/mutate.h"
#include "mutate/random.h"
#include "mutate/schema.h"
#include "program.pb-c.h"
#include "sim/limits.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

enum {
    SEEDS = 1000,
    MAX_SIZE = 4096,
    MAGIC = 0x5eed1e55,
};

struct input {
    uint8_t data[MAX_SIZE];
    size_t size;
};

static const struct rf_profile everything = {.target = "test", .other_steps = RF_WEIGHT_NORMAL};

static struct rf_mutator *create(const struct rf_profile *profile)
{
    struct rf_mutator *mutator = NULL;
    assert_int_equal(rf_mutator_create(profile, &mutator), 0);
    return mutator;
}

static void mutate(struct rf_mutator *mutator, struct input *input, uint32_t seed)
{
    input->size = rf_mutate(mutator, input->data, input->size, MAX_SIZE, seed);
}

static Rocefuzz__Program *parse(const uint8_t *data, size_t size)
{
    Rocefuzz__Program *program = rocefuzz__program__unpack(NULL, size, data);
    assert_non_null(program);
    return program;
}

static size_t step_count(const uint8_t *data, size_t size)
{
    Rocefuzz__Program *program = parse(data, size);
    size_t count = program->n_steps;
    rocefuzz__program__free_unpacked(program, NULL);
    return count;
}

/* Mutates one input again and again, and shows each result to `look`. */
static void wander(const struct rf_profile *profile, uint32_t rounds,
                   void (*look)(Rocefuzz__Program *program, void *context), void *context)
{
    struct rf_mutator *mutator = create(profile);
    struct input input = {0};
    for (uint32_t seed = 0; seed < rounds; seed++) {
        mutate(mutator, &input, seed);
        Rocefuzz__Program *program = parse(input.data, input.size);
        look(program, context);
        rocefuzz__program__free_unpacked(program, NULL);
    }
    rf_mutator_destroy(mutator);
}

/* A program of `count` steps that only let work run, told apart by then_run = first, first + 1...
 */
static struct input numbered_steps(uint32_t first, size_t count)
{
    Rocefuzz__Step steps[16];
    Rocefuzz__Step *list[16];
    for (size_t i = 0; i < count; i++) {
        steps[i] = (Rocefuzz__Step)ROCEFUZZ__STEP__INIT;
        steps[i].has_then_run = true;
        steps[i].then_run = first + (uint32_t)i;
        list[i] = &steps[i];
    }
    Rocefuzz__Program program = ROCEFUZZ__PROGRAM__INIT;
    program.steps = list;
    program.n_steps = count;
    struct input input;
    input.size = rocefuzz__program__pack(&program, input.data);
    return input;
}

static size_t count_numbered(const Rocefuzz__Program *program, uint32_t first, size_t count)
{
    size_t found = 0;
    for (size_t i = 0; i < program->n_steps; i++)
        found += program->steps[i]->then_run - first < count;
    return found;
}

static void expect_header(Rocefuzz__Program *program, void *context)
{
    (void)context;
    assert_int_equal(program->version, 1);
    assert_string_equal(program->target, "test");
}

static void every_result_is_a_program_for_the_target(void **state)
{
    (void)state;
    wander(&everything, SEEDS, expect_header, NULL);
}

static void the_result_depends_only_on_input_and_seed(void **state)
{
    (void)state;
    struct rf_mutator *used = create(&everything);
    struct rf_mutator *other = create(&everything);
    struct input input = {0};
    struct input unrelated = {0};
    size_t changed = 0;
    for (uint32_t seed = 0; seed < SEEDS; seed++) {
        struct input before = input;
        struct input again = input;
        mutate(used, &input, seed);
        mutate(other, &unrelated, ~seed);
        mutate(other, &again, seed);
        assert_int_equal(again.size, input.size);
        assert_memory_equal(again.data, input.data, input.size);
        changed += before.size != input.size || memcmp(before.data, input.data, input.size) != 0;
    }
    assert_in_range(changed, SEEDS * 9 / 10, SEEDS);
    rf_mutator_destroy(used);
    rf_mutator_destroy(other);
}

static void expect_all_declared(Rocefuzz__Program *program)
{
    assert_int_equal(program->base.n_unknown_fields, 0);
    for (size_t i = 0; i < program->n_steps; i++) {
        const Rocefuzz__Step *step = program->steps[i];
        assert_int_equal(step->base.n_unknown_fields, 0);
        if (step->action_case == ROCEFUZZ__STEP__ACTION_POST_SEND)
            assert_in_range(step->post_send->qp, 0, rocefuzz__qp_ref__descriptor.n_values - 1);
    }
    rocefuzz__program__free_unpacked(program, NULL);
}

static void damaged_input_becomes_a_clean_program(void **state)
{
    (void)state;
    struct rf_mutator *mutator = create(&everything);
    struct rf_random random = {1};
    struct input input = {0};
    for (uint32_t seed = 0; seed < 4 * SEEDS; seed++) {
        mutate(mutator, &input, seed);
        struct input damaged = input;
        damaged.data[rf_below(&random, damaged.size)] = (uint8_t)rf_bits(&random);
        if (rf_one_in(&random, 8))
            damaged.size = rf_below(&random, damaged.size);
        struct input crossed;
        crossed.size = rf_cross_over(mutator, input.data, input.size, damaged.data, damaged.size,
                                     crossed.data, MAX_SIZE, seed);
        expect_all_declared(parse(crossed.data, crossed.size));
        mutate(mutator, &damaged, seed);
        expect_all_declared(parse(damaged.data, damaged.size));
    }
    rf_mutator_destroy(mutator);
}

static void a_result_fits_any_size(void **state)
{
    (void)state;
    struct rf_mutator *mutator = create(&everything);
    struct input input = {0};
    for (uint32_t seed = 0; seed < SEEDS; seed++) {
        mutate(mutator, &input, seed);
        size_t max_size = seed % input.size;
        uint8_t *exact = malloc(input.size);
        memcpy(exact, input.data, input.size);
        size_t size = rf_mutate(mutator, exact, input.size, max_size, seed);
        assert_in_range(size, 0, max_size);
        assert_in_range(step_count(exact, size), 0, step_count(input.data, input.size));
        size = rf_cross_over(mutator, input.data, input.size, input.data, input.size,
                             exact + input.size - max_size, max_size, seed);
        assert_in_range(size, 0, max_size);
        free(exact);
    }
    rf_mutator_destroy(mutator);
}

static void a_program_beyond_the_limits_comes_back_within_them(void **state)
{
    (void)state;
    static const uint8_t empty_step[] = {0x22, 0x00};
    static const size_t step_counts[] = {RF_MAX_STEPS, RF_MAX_STEPS + 1, 20000, 500000};
    struct rf_mutator *mutator = create(&everything);
    for (uint32_t seed = 0; seed < 4 * RF_COUNT(step_counts); seed++) {
        size_t size = step_counts[seed % RF_COUNT(step_counts)] * sizeof(empty_step);
        uint8_t *data = malloc(2 * size);
        for (size_t at = 0; at < size; at += sizeof(empty_step))
            memcpy(data + at, empty_step, sizeof(empty_step));
        size = rf_mutate(mutator, data, size, 2 * size, seed);
        assert_in_range(size, 1, RF_MAX_PROGRAM_BYTES);
        assert_in_range(step_count(data, size), 0, RF_MAX_STEPS);
        free(data);
    }
    rf_mutator_destroy(mutator);
}

static void add_steps(Rocefuzz__Program *program, void *context)
{
    assert_in_range(program->n_steps, 0, 128);
    *(size_t *)context += program->n_steps;
}

static void programs_grow_quickly_and_then_level_off(void **state)
{
    (void)state;
    struct rf_mutator *mutator = create(&everything);
    size_t steps = 0;
    for (uint32_t seed = 0; seed < SEEDS; seed++) {
        struct input input = {0};
        mutate(mutator, &input, seed);
        steps += step_count(input.data, input.size);
    }
    assert_in_range(steps / SEEDS, 4, 16);
    rf_mutator_destroy(mutator);

    steps = 0;
    wander(&everything, SEEDS, add_steps, &steps);
    assert_in_range(steps / SEEDS, 12, 64);
}

static void steps_are_inserted_deleted_moved_and_copied(void **state)
{
    (void)state;
    enum {
        FIRST = 1000,
        COUNT = 8
    };
    struct rf_mutator *mutator = create(&everything);
    size_t inserted = 0;
    size_t deleted = 0;
    size_t moved = 0;
    size_t copied = 0;
    for (uint32_t seed = 0; seed < SEEDS; seed++) {
        struct input input = numbered_steps(FIRST, COUNT);
        mutate(mutator, &input, seed);
        Rocefuzz__Program *program = parse(input.data, input.size);
        size_t own = count_numbered(program, FIRST, COUNT);
        inserted += own == COUNT && program->n_steps > COUNT;
        deleted += own < COUNT && own == program->n_steps;
        copied += own > COUNT;
        moved += own == COUNT && program->n_steps == COUNT && program->steps[0]->then_run != FIRST;
        rocefuzz__program__free_unpacked(program, NULL);
    }
    assert_true(inserted && deleted && moved && copied);
    rf_mutator_destroy(mutator);
}

static void crossing_over_takes_steps_from_both(void **state)
{
    (void)state;
    enum {
        FIRST = 1000,
        SECOND = 2000,
        COUNT = 8
    };
    struct rf_mutator *mutator = create(&everything);
    struct input first = numbered_steps(FIRST, COUNT);
    struct input second = numbered_steps(SECOND, COUNT);
    size_t mixed = 0;
    for (uint32_t seed = 0; seed < SEEDS; seed++) {
        struct input child;
        child.size = rf_cross_over(mutator, first.data, first.size, second.data, second.size,
                                   child.data, MAX_SIZE, seed);
        Rocefuzz__Program *program = parse(child.data, child.size);
        mixed += count_numbered(program, FIRST, COUNT) && count_numbered(program, SECOND, COUNT);
        rocefuzz__program__free_unpacked(program, NULL);
    }
    assert_in_range(mixed, SEEDS * 3 / 4, SEEDS);
    rf_mutator_destroy(mutator);
}

struct references {
    size_t all;
    size_t alive;
};

static void count_srq_references(Rocefuzz__Program *program, void *context)
{
    struct references *references = context;
    unsigned made = 0;
    for (size_t i = 0; i < program->n_steps; i++) {
        const Rocefuzz__Step *step = program->steps[i];
        if (step->action_case == ROCEFUZZ__STEP__ACTION_CREATE_SRQ)
            made |= 1U << step->create_srq->name;
        if (step->action_case == ROCEFUZZ__STEP__ACTION_MODIFY_SRQ && step->modify_srq->has_srq) {
            references->all++;
            references->alive += made >> step->modify_srq->srq & 1;
        }
    }
}

static void a_reference_names_what_an_earlier_step_made(void **state)
{
    (void)state;
    static const struct rf_weight weights[] = {{"modify_srq", 50}, {"create_srq", 1}, {"wait", 20}};
    struct rf_profile profile = {.weights = weights, .weight_count = RF_COUNT(weights)};
    struct references references = {0};
    wander(&profile, 4 * SEEDS, count_srq_references, &references);
    assert_true(references.all > SEEDS);
    assert_in_range(references.alive, references.all * 95 / 100, references.all);
}

static bool uses_window(const Rocefuzz__Program *program)
{
    for (size_t i = 0; i < program->n_steps; i++) {
        const Rocefuzz__Step *step = program->steps[i];
        if (step->action_case == ROCEFUZZ__STEP__ACTION_PEER_REQUEST &&
            step->peer_request->remote && step->peer_request->remote->has_mw &&
            step->peer_request->remote->mw == ROCEFUZZ__MW_REF__MW_D)
            return true;
    }
    return false;
}

static void a_new_object_gets_used_deep_in_later_steps(void **state)
{
    (void)state;
    static const struct rf_weight weights[] = {{"peer_request", 1}};
    struct rf_profile profile = {.weights = weights, .weight_count = RF_COUNT(weights)};
    struct rf_mutator *mutator = create(&profile);
    Rocefuzz__AllocMw window = ROCEFUZZ__ALLOC_MW__INIT;
    window.has_name = true;
    window.name = ROCEFUZZ__MW_REF__MW_D;
    Rocefuzz__Step step = ROCEFUZZ__STEP__INIT;
    step.action_case = ROCEFUZZ__STEP__ACTION_ALLOC_MW;
    step.alloc_mw = &window;
    Rocefuzz__Program start = ROCEFUZZ__PROGRAM__INIT;
    start.n_steps = 1;
    start.steps = &(Rocefuzz__Step *){&step};
    size_t users = 0;
    for (uint32_t seed = 0; seed < SEEDS; seed++) {
        struct input input;
        input.size = rocefuzz__program__pack(&start, input.data);
        mutate(mutator, &input, seed);
        Rocefuzz__Program *program = parse(input.data, input.size);
        users += uses_window(program);
        rocefuzz__program__free_unpacked(program, NULL);
    }
    assert_in_range(users, SEEDS / 16, SEEDS);
    rf_mutator_destroy(mutator);
}

struct sightings {
    struct rf_schema schema;
    uint64_t fields[RF_MAX_MESSAGES][2];
};

static bool sight_field(void *context, const struct rf_element_ref *place)
{
    struct sightings *sightings = context;
    const struct rf_message_info *info = sightings->schema.messages;
    while (info->descriptor != place->message->descriptor)
        info++;
    size_t index = (size_t)(place->field - info->fields);
    sightings->fields[info - sightings->schema.messages][index / 64] |= 1ULL << index % 64;
    return true;
}

static void sight_program(Rocefuzz__Program *program, void *context)
{
    struct sightings *sightings = context;
    rf_visit(sightings->schema.program, &program->base, sight_field, sightings);
}

static void every_field_of_the_schema_is_reached(void **state)
{
    (void)state;
    struct sightings *sightings = calloc(1, sizeof(*sightings));
    assert_int_equal(rf_schema_build(&sightings->schema, &everything), 0);
    struct rf_mutator *mutator = create(&everything);
    for (uint32_t seed = 0; seed < 20 * SEEDS; seed++) {
        struct input input = {0};
        mutate(mutator, &input, seed);
        Rocefuzz__Program *program = parse(input.data, input.size);
        sight_program(program, sightings);
        rocefuzz__program__free_unpacked(program, NULL);
    }
    for (unsigned s = 0; s < sightings->schema.message_count; s++) {
        const struct rf_message_info *info = &sightings->schema.messages[s];
        for (unsigned f = 0; f < info->field_count; f++)
            if (info->descriptor != &rocefuzz__plugin_step__descriptor && info->fields[f].weight &&
                !(sightings->fields[s][f / 64] >> f % 64 & 1))
                fail_msg("%s.%s", info->descriptor->name, info->fields[f].descriptor->name);
    }
    rf_mutator_destroy(mutator);
    rf_schema_release(&sightings->schema);
    free(sightings);
}

struct edges {
    size_t zero, mtu_less_one, mtu_plus_one, region_end, psn_wrap, full_queue;
};

static void count_request_edges(const Rocefuzz__SendRequest *request, struct edges *edges)
{
    const Rocefuzz__Length *length = request->length;
    if (length && !length->has_raw && !length->has_from) {
        edges->zero += length->mtus == 0 && length->bytes == 0;
        edges->mtu_less_one += length->mtus == 1 && length->bytes == -1;
        edges->mtu_plus_one += length->mtus == 1 && length->bytes == 1;
    }
    if (request->remote && request->remote->offset)
        edges->region_end += request->remote->offset->from == ROCEFUZZ__OFFSET__BASE__LAST_FIT;
}

static void count_edges(Rocefuzz__Program *program, void *context)
{
    struct edges *edges = context;
    const Rocefuzz__Pair *pair = program->setup ? program->setup->pair : NULL;
    if (pair && pair->a && pair->a->attributes && pair->a->attributes->sq_psn)
        edges->psn_wrap += pair->a->attributes->sq_psn->from == ROCEFUZZ__PSN__BASE__WRAP;
    for (size_t i = 0; i < program->n_steps; i++) {
        const Rocefuzz__Step *step = program->steps[i];
        edges->full_queue +=
            step->repeat == ((Rocefuzz__QpSizes)ROCEFUZZ__QP_SIZES__INIT).max_send_wr;
        for (size_t r = 0; r < step->post_send->n_requests; r++)
            count_request_edges(step->post_send->requests[r], edges);
    }
}

static void edges_come_up(void **state)
{
    (void)state;
    static const struct rf_weight weights[] = {{"post_send", 1}};
    struct rf_profile profile = {.weights = weights, .weight_count = RF_COUNT(weights)};
    struct edges edges = {0};
    wander(&profile, 10 * SEEDS, count_edges, &edges);
    assert_true(edges.zero && edges.mtu_less_one && edges.mtu_plus_one);
    assert_true(edges.region_end && edges.psn_wrap && edges.full_queue);
}

static void expect_only_what_is_weighted(Rocefuzz__Program *program, void *context)
{
    for (size_t i = 0; i < program->n_steps; i++) {
        const Rocefuzz__Step *step = program->steps[i];
        assert_int_equal(step->action_case, ROCEFUZZ__STEP__ACTION_LINK_STATE);
        assert_false(step->has_repeat);
        assert_int_not_equal(step->link_state->state, ROCEFUZZ__LINK_STATE__STATE__CUT);
        ++*(size_t *)context;
    }
}

static void a_weight_of_zero_rules_out_a_step_a_field_or_a_value(void **state)
{
    (void)state;
    static const struct rf_weight weights[] = {
        {"link_st*", 1}, {"Step.repeat", 0}, {"LinkState.State.CUT", 0}};
    struct rf_profile profile = {.weights = weights, .weight_count = RF_COUNT(weights)};
    size_t steps = 0;
    wander(&profile, SEEDS, expect_only_what_is_weighted, &steps);
    assert_true(steps > SEEDS);
}

static void a_weight_must_name_something(void **state)
{
    (void)state;
    static const char *const names[] = {"post_sned", "tep.repeat", "Step.", "",
                                        "qp",        "Step.SEND",  "mc_*"};
    for (size_t i = 0; i < RF_COUNT(names); i++) {
        struct rf_profile profile = {.weights = &(struct rf_weight){names[i], 1},
                                     .weight_count = 1};
        struct rf_mutator *mutator = NULL;
        assert_int_equal(rf_mutator_create(&profile, &mutator), -ENOENT);
    }
}

static size_t write_magic(uint8_t *data, size_t size, size_t max_size)
{
    assert_in_range(size, 1, max_size);
    if (size == sizeof(uint32_t))
        memcpy(data, &(uint32_t){MAGIC}, size);
    return size;
}

static void count_magic_seeds(Rocefuzz__Program *program, void *context)
{
    for (size_t i = 0; i < program->n_steps; i++)
        *(size_t *)context += program->steps[i]->link_rates->seed == MAGIC;
}

static void a_field_goes_to_the_callback_alone(void **state)
{
    (void)state;
    static const struct rf_weight weights[] = {{"link_rates", 1}};
    struct rf_profile profile = {
        .weights = weights, .weight_count = RF_COUNT(weights), .mutate_bytes = write_magic};
    size_t found = 0;
    wander(&profile, 4 * SEEDS, count_magic_seeds, &found);
    assert_true(found > 0);
}

static bool mutate_note(struct rf_draft *draft, uint64_t seed)
{
    if (strcmp(draft->operation->name, "note") != 0 || seed % 2)
        return false;
    assert_in_range(draft->length, 0, draft->capacity);
    draft->arguments[0] = MAGIC;
    return true;
}

static const struct rf_operation operations[] = {
    {.name = "put",
     .arguments = {{"slot", RF_ARGUMENT_INDEX, 3},
                   {"length", RF_ARGUMENT_LENGTH, 5000},
                   {"sync", RF_ARGUMENT_FLAG, 0}}},
    {.name = "note", .arguments = {{"value", RF_ARGUMENT_NUMBER, 0}}, .takes_data = true},
    {.name = "reset"},
};

struct plugin_steps {
    size_t all, own, resets, longest_puts, notes_with_data, from_hook;
};

static void count_plugin_step(const Rocefuzz__PluginStep *step, struct plugin_steps *steps)
{
    uint64_t arguments[3] = {0};
    assert_in_range(step->n_arguments, 0, RF_COUNT(arguments));
    for (size_t i = 0; i < step->n_arguments; i++)
        arguments[i] = step->arguments[i];
    assert_string_equal(step->plugin, "box");
    steps->own++;
    if (strcmp(step->operation, "put") == 0) {
        assert_true(arguments[0] <= 3 && arguments[1] <= 5000 && arguments[2] <= 1);
        assert_false(step->has_data);
        steps->longest_puts += arguments[1] == 5000;
    } else if (strcmp(step->operation, "note") == 0) {
        steps->notes_with_data += step->has_data;
        steps->from_hook += arguments[0] == MAGIC;
    } else {
        assert_string_equal(step->operation, "reset");
        steps->resets++;
    }
}

static void count_plugin_steps(Rocefuzz__Program *program, void *context)
{
    struct plugin_steps *steps = context;
    steps->all += program->n_steps;
    for (size_t i = 0; i < program->n_steps; i++)
        if (program->steps[i]->action_case == ROCEFUZZ__STEP__ACTION_PLUGIN)
            count_plugin_step(program->steps[i]->plugin, steps);
}

static void a_plugin_gets_steps_from_its_table_and_its_hook(void **state)
{
    (void)state;
    static const struct rf_plugin oracle = {.name = "oracle"};
    static const struct rf_plugin box = {.name = "box",
                                         .operations = operations,
                                         .operation_count = RF_COUNT(operations),
                                         .mutate = mutate_note};
    static const struct rf_plugin *const plugins[] = {&oracle, &box};
    struct rf_profile profile = everything;
    profile.plugins = plugins;
    profile.plugin_count = 1;
    struct plugin_steps steps = {0};
    wander(&profile, SEEDS, count_plugin_steps, &steps);
    assert_int_equal(steps.own, 0);

    profile.plugin_count = 2;
    steps.all = 0;
    wander(&profile, 2 * SEEDS, count_plugin_steps, &steps);
    assert_in_range(steps.own, steps.all / 4, steps.all * 3 / 4);
    assert_true(steps.resets && steps.longest_puts && steps.notes_with_data && steps.from_hook);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_result_is_a_program_for_the_target),
        cmocka_unit_test(the_result_depends_only_on_input_and_seed),
        cmocka_unit_test(damaged_input_becomes_a_clean_program),
        cmocka_unit_test(a_result_fits_any_size),
        cmocka_unit_test(a_program_beyond_the_limits_comes_back_within_them),
        cmocka_unit_test(programs_grow_quickly_and_then_level_off),
        cmocka_unit_test(steps_are_inserted_deleted_moved_and_copied),
        cmocka_unit_test(crossing_over_takes_steps_from_both),
        cmocka_unit_test(a_reference_names_what_an_earlier_step_made),
        cmocka_unit_test(a_new_object_gets_used_deep_in_later_steps),
        cmocka_unit_test(every_field_of_the_schema_is_reached),
        cmocka_unit_test(edges_come_up),
        cmocka_unit_test(a_weight_of_zero_rules_out_a_step_a_field_or_a_value),
        cmocka_unit_test(a_weight_must_name_something),
        cmocka_unit_test(a_field_goes_to_the_callback_alone),
        cmocka_unit_test(a_plugin_gets_steps_from_its_table_and_its_hook),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
