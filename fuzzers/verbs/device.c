/* The host of a side's uverbs layer: its files, its rings, and the way to the side's memory. */
#include "verbs/device.h"
#include "verbs/checks.h"
#include "verbs/devices/devices.h"
#include "verbs/failures.h"
#include "verbs/files.h"
#include "verbs/leftovers.h"
#include "verbs/profile.h"
#include "verbs/story.h"

#include <netinet/in.h> /* before the kernel's headers */

#include <rdma/rdma_user_cm.h>
#include <string.h>

enum {
    CHECKED_BYTES = 32 << 10,
};

struct rf_vb_ring {
    struct rf_vb_ring *next;
    uint64_t offset;
    size_t size;
    _Alignas(max_align_t) uint8_t bytes[];
};

/* Files */

static ssize_t write_command(struct rf_vb_file *file, const void *bytes, size_t length)
{
    struct rf_vb_side *side = file->side;
    struct rf_vb_task *task = side->world->running;
    struct rf_vb_stack site;

    task->destroyed.handle = 0;
    task->tasks_at_last_verb = side->world->task_count;
    task->command = NULL;
    task->has_told = false;
    memset(side->new_uses, 0, sizeof(side->new_uses));
    side->new_stack = NULL;
    if (rf_sim_traces_calls(side->world->run)) {
        rf_vb_stack_take(&site);
        task->command_site = &site;
    }

    int error = roce_uverbs_write(side->uverbs, file->fd, bytes, length);

    task->command_site = NULL;
    if (side->new_stack)
        rf_vb_stack_take(side->new_stack);
    if (error == -EAGAIN)
        task->command = NULL;
    return error ? error : (ssize_t)length;
}

static void end_command(struct rf_vb_task *task)
{
    rf_vb_trace_command(task);
    task->command = NULL;
}

/* Only these can be in use. Their commands have the handle first, or after a response's address. */
static void note_failed_destroy(struct rf_vb_side *side, uint32_t command, const char *bytes,
                                size_t length)
{
    bool responds = command == IB_USER_VERBS_CMD_DESTROY_CQ ||
                    command == IB_USER_VERBS_CMD_DESTROY_QP ||
                    command == IB_USER_VERBS_CMD_DESTROY_SRQ;
    size_t at = sizeof(struct ib_uverbs_cmd_hdr) + (responds ? sizeof(uint64_t) : 0);
    uint32_t handle;

    if (at + sizeof(handle) > length || !(responds || command == IB_USER_VERBS_CMD_DEALLOC_PD ||
                                          command == IB_USER_VERBS_CMD_DEREG_MR))
        return;
    memcpy(&handle, bytes + at, sizeof(handle));
    rf_vb_note_object_in_use(side, handle);
}

/* A loop that only arms and queries is as idle as one that only polls. */
static ssize_t write_verb(struct rf_vb_file *file, const void *bytes, size_t length)
{
    struct ib_uverbs_cmd_hdr header = {0};

    memcpy(&header, bytes, length < sizeof(header) ? length : sizeof(header));
    if (header.command != IB_USER_VERBS_CMD_REQ_NOTIFY_CQ &&
        header.command != IB_USER_VERBS_CMD_QUERY_QP &&
        header.command != IB_USER_VERBS_CMD_QUERY_PORT &&
        header.command != IB_USER_VERBS_CMD_POST_SEND)
        rf_vb_note_activity(file->side);

    ssize_t result = write_command(file, bytes, length);

    if (result == -EBUSY)
        note_failed_destroy(file->side, header.command, bytes, length);
    if (result >= 0)
        end_command(file->side->world->running);
    return result;
}

static ssize_t write_cm(struct rf_vb_file *file, const void *bytes, size_t length)
{
    ssize_t result = write_command(file, bytes, length);
    struct {
        struct rdma_ucm_cmd_hdr header;
        struct rdma_ucm_get_event get;
    } command = {0};

    memcpy(&command, bytes, length < sizeof(command) ? length : sizeof(command));
    file->side->world->running->is_probing =
        result == -EINVAL && command.header.cmd == RDMA_USER_CM_CMD_CREATE_ID;
    if (result < 0)
        return result;
    rf_vb_note_activity(file->side);
    if (command.header.cmd == RDMA_USER_CM_CMD_DISCONNECT)
        rf_vb_note_teardown(file->side->world);
    if (command.header.cmd == RDMA_USER_CM_CMD_GET_EVENT) {
        struct rdma_ucm_event_resp *event = rf_vb_user_output(
            file->side, command.get.response, offsetof(struct rdma_ucm_event_resp, param));

        rf_vb_fail_cm_event(file->side, &event->event, &event->status);
        rf_vb_note_cm_event(file->side->world->running, (int)event->event, (int)event->status);
        rf_vb_trace_cm_event(file->side->world->running, event->event, (int)event->status);
    }
    end_command(file->side->world->running);
    return result;
}

static ssize_t read_event(struct rf_vb_file *file, void *bytes, size_t length, bool peek)
{
    int error = peek ? -ENOTSOCK : roce_uverbs_read(file->side->uverbs, file->fd, bytes, &length);

    if (!error)
        rf_vb_tell_call(file->side->world->running, file->type->waiting_call, ": an event");
    return error ? error : (ssize_t)length;
}

static void close_file(struct rf_vb_file *file)
{
    roce_uverbs_close(file->side->uverbs, file->fd);
}

const struct rf_vb_file_type rf_vb_verbs_file = {.write = write_verb, .close = close_file};

static int open_file(void *context, enum roce_file_kind kind, int *fd)
{
    static const struct rf_vb_file_type cm = {NULL, write_cm, close_file, "rdma_get_cm_event"};
    static const struct rf_vb_file_type cqs = {read_event, NULL, close_file, "ibv_get_cq_event"};
    static const struct rf_vb_file_type async = {read_event, NULL, close_file,
                                                 "ibv_get_async_event"};
    static const struct {
        const struct rf_vb_file_type *type;
        const char *noun;
        const char *destructor;
    } kinds[] = {
        [ROCE_FILE_VERBS] = {&rf_vb_verbs_file, "context", "ibv_close_device"},
        [ROCE_FILE_CM] = {&cm, "event channel", "rdma_destroy_event_channel"},
        [ROCE_FILE_COMPLETIONS] = {&cqs, "completion channel", "ibv_destroy_comp_channel"},
        [ROCE_FILE_ASYNC] = {&async, "async channel", NULL},
    };
    struct rf_vb_side *side = context;
    struct rf_vb_file *file =
        rf_vb_file_create(side, kinds[kind].type, sizeof(*file), kinds[kind].noun);

    file->destructor = kinds[kind].destructor;
    side->new_stack = file->destructor ? &file->made : NULL;
    *fd = rf_vb_file_install(file);
    return *fd < 0 ? *fd : 0;
}

int rf_vb_device_open(struct rf_vb_task *task, enum roce_file_kind kind)
{
    struct rf_vb_side *side = task->side;
    int fd = -1;
    int error = kind == ROCE_FILE_CM ? rf_vb_admit(side, "rdma_create_event_channel") : 0;

    if (!error)
        error = open_file(side, kind, &fd);
    if (!error)
        error = roce_uverbs_open(side->uverbs, kind, fd);
    if (error) {
        rf_vb_file_close(side, fd);
        return error;
    }
    rf_vb_stack_take(side->new_stack);
    return fd;
}

static void stop_holding(struct rf_vb_side *side)
{
    for (unsigned receive = 0; receive < 2; receive++) {
        if (side->held_until[receive])
            side->held_until[receive] = 1;
    }
}

static void set_ready(void *context, int fd, bool ready)
{
    struct rf_vb_file *file = rf_vb_file(context, fd);

    /* Code that hears of a disconnection or an error may expect all that came before it. */
    if (ready && !(file->type->read && file->destructor))
        stop_holding(context);
    rf_vb_file_set(file, ready ? POLLIN : 0);
}

/* Rings */

static int map(void *context, int fd, struct roce_mapping *mapping)
{
    struct rf_vb_side *side = context;
    size_t size = sizeof(struct rf_vb_ring) + mapping->size;
    struct rf_vb_ring *ring = rf_vb_ring_allocate(side, size);

    (void)fd;
    if (!ring)
        return -ENOMEM;
    ring->size = size;
    ring->next = side->rings;
    ring->offset = ++side->ring_count * RF_PAGE_SIZE;
    side->rings = ring;
    mapping->memory = ring->bytes;
    mapping->offset = ring->offset;
    return 0;
}

static struct rf_vb_ring **find_ring(struct rf_vb_side *side, uint64_t offset)
{
    struct rf_vb_ring **link = &side->rings;

    while (*link && (*link)->offset != offset)
        link = &(*link)->next;
    return link;
}

static void free_ring(struct rf_vb_ring **link)
{
    struct rf_vb_ring *ring = *link;

    *link = ring->next;
    rf_vb_ring_free(ring, ring->size);
}

static void unmap(void *context, int fd, const struct roce_mapping *mapping)
{
    struct rf_vb_side *side = context;
    struct rf_vb_ring **link = find_ring(side, mapping->offset);

    (void)fd;
    /* A wr_id may be the only pointer to a block, for as long as its request is posted. */
    if (*link && side->ended)
        rf_vb_heap_keep(side, (*link)->bytes, (*link)->size - sizeof(**link));
    else if (*link)
        free_ring(link);
}

void rf_vb_rings_end(struct rf_vb_side *side)
{
    while (side->rings)
        free_ring(&side->rings);
}

void *rf_vb_ring(struct rf_vb_side *side, uint64_t offset)
{
    struct rf_vb_ring *ring = *find_ring(side, offset);

    return ring ? ring->bytes : NULL;
}

/* Objects */

struct rf_vb_object *rf_vb_object(const struct rf_vb_side *side, uint32_t handle)
{
    struct rf_vb_object *object = side->objects;

    while (object && object->handle != handle)
        object = object->next;
    return object;
}

static void created(void *context, const struct roce_uverbs_object *made)
{
    struct rf_vb_side *side = context;
    struct rf_vb_object *object = rf_scratch(side->world->run, sizeof(*object));

    object->next = side->objects;
    object->kind = made->kind;
    object->handle = made->handle;
    memcpy(object->uses, side->new_uses, sizeof(object->uses));
    side->objects = object;
    side->new_stack = &object->made;
}

static void destroyed(void *context, const struct roce_uverbs_object *gone)
{
    struct rf_vb_side *side = context;
    struct rf_vb_object **link = &side->objects;

    while ((*link)->handle != gone->handle)
        link = &(*link)->next;
    *link = (*link)->next;
    side->world->running->destroyed = *gone;
    if (gone->kind == ROCE_OBJECT_QP || gone->kind == ROCE_OBJECT_MR)
        rf_vb_note_teardown(side->world);
}

/* Memory */

static int read_user(void *side, uint64_t address, void *bytes, size_t length)
{
    if (address)
        rf_vb_read_user(side, address, bytes, length);
    return address ? 0 : -EFAULT;
}

static int write_user(void *side, uint64_t address, const void *bytes, size_t length)
{
    if (address)
        memcpy(rf_vb_user_output(side, address, length), bytes, length);
    return address ? 0 : -EFAULT;
}

static int read_registered(void *side, const struct roce_memory_access *access, void *bytes)
{
    rf_vb_read_registered(side, access, bytes);
    return 0;
}

/* The simulator's hooks */

static struct rf_vb_side *side_on(void *world, unsigned node)
{
    return &((struct rf_vb_world *)world)->sides[node];
}

/* A program's own QPs may hold any number as an address. */
static bool is_the_sides(const struct rf_vb_side *side, const struct roce_memory_access *access)
{
    return !side->ended && rf_vb_object(side, access->qp);
}

static bool read_memory(void *world, unsigned node, const struct roce_memory_access *access,
                        void *bytes)
{
    struct rf_vb_side *side = side_on(world, node);

    if (!is_the_sides(side, access))
        return false;
    rf_vb_read_registered(side, access, bytes);
    rf_vb_rewrite_response(side, access, bytes);
    return true;
}

static bool write_memory(void *world, unsigned node, const struct roce_memory_access *access,
                         const void *bytes)
{
    struct rf_vb_side *side = side_on(world, node);

    if (!is_the_sides(side, access))
        return false;
    roce_uverbs_written(side->uverbs, access);
    rf_vb_note_activity(side);
    rf_vb_note_arrival(side);
    rf_vb_place(side, access, bytes);
    return true;
}

static bool pin(void *world, unsigned node, uint64_t address, uint64_t length)
{
    struct rf_vb_task *task = ((const struct rf_vb_world *)world)->running;

    (void)node;
    return task && address >= RF_PAGE_SIZE && rf_vb_can_pin(task, address, length);
}

static bool resolves(void *world, unsigned node)
{
    return !side_on(world, node)->fails_resolution;
}

static void refill(void *world, unsigned node, struct roce_qp *qp, struct roce_srq *srq)
{
    struct rf_vb_side *side = side_on(world, node);

    if (side->uverbs)
        roce_uverbs_refill(side->uverbs, qp, srq);
}

static void follow_posts(struct rf_vb_side *side, const struct roce_event *event)
{
    struct rf_vb_object *qp = rf_vb_object(side, event->object);

    if (!qp)
        return;
    if (event->type == ROCE_EVENT_SEND_RETIRED && qp->posts) {
        qp->posts = qp->posts->next;
    } else if (event->type == ROCE_EVENT_QP_STATE && event->state.to == ROCE_QPS_RESET) {
        qp->posts = NULL;
    } else if (event->type == ROCE_EVENT_POST_SEND && !event->post_send.result) {
        struct rf_vb_post *post = rf_scratch(side->world->run, sizeof(*post));

        post->site = side->world->running->site;
        *(qp->posts ? &qp->last_post->next : &qp->posts) = post;
        qp->last_post = post;
    }
}

static void observe(void *world, unsigned node, const struct roce_event *event)
{
    struct rf_vb_side *side = side_on(world, node);

    if (!side->uverbs)
        return;
    rf_vb_place_before(side, event);
    roce_uverbs_event(side->uverbs, event);
    rf_vb_follow_reads(side, event);
    if (event->type == ROCE_EVENT_CALL && event->call.created)
        rf_vb_note_uses(side, event);
    if (event->type == ROCE_EVENT_STEP && event->step.role == ROCE_ROLE_RESPONDER &&
        event->step.outcome == ROCE_OUTCOME_NOT_READY)
        side->starved_qp = event->object;
    if (event->object == side->starved_qp &&
        (event->type == ROCE_EVENT_RECV_TAKEN || event->type == ROCE_EVENT_QP_STATE))
        side->starved_qp = 0;
    if (event->type == ROCE_EVENT_CM_EVENT && event->cm.type == ROCE_CM_EVENT_ADDR_ERROR)
        side->fails_resolution = false;
    if ((event->type == ROCE_EVENT_COMPLETION && !event->completion.wc->status) ||
        (event->type == ROCE_EVENT_SEND_RETIRED && !event->send.status))
        rf_vb_note_progress(world);
    if (event->type == ROCE_EVENT_TIMER && event->timer == ROCE_TIMER_RNR)
        rf_vb_note_rnr_retry(world);
    if (event->type == ROCE_EVENT_COMPLETION || event->type == ROCE_EVENT_QP_STATE ||
        event->type == ROCE_EVENT_POST_SEND)
        rf_vb_note_activity(side);
    if (event->type == ROCE_EVENT_SEND_RETIRED || event->type == ROCE_EVENT_QP_STATE ||
        event->type == ROCE_EVENT_POST_SEND)
        follow_posts(side, event);
}

void rf_vb_guest_init(struct rf_vb_world *world)
{
    world->guest = (struct rf_guest){world,    read_memory, write_memory, pin,
                                     resolves, refill,      observe,      rf_vb_arrival};
    rf_sim_set_guest(world->run, &world->guest);
}

/* Completions that are held */

static bool hold(void *context, bool receive)
{
    struct rf_vb_side *side = context;
    uint64_t now = rf_now(side->world->run);

    if (side->hold_for[receive]) {
        rf_note(side->world->run, side->node, receive ? "hold_receives" : "hold_sends",
                &side->hold_for[receive], 1);
        rf_vb_tell_fault(side, "its %s completions come %s late, so that others may overtake them",
                         receive ? "receive" : "send", rf_vb_span_text(side->hold_for[receive]));
        side->held_until[receive] = now + side->hold_for[receive];
        rf_vb_note_delay(side->world, side->hold_for[receive]);
        side->hold_for[receive] = 0;
    }
    return side->held_until[receive] > now;
}

uint64_t rf_vb_publish(struct rf_vb_side *side)
{
    uint64_t next = ROCE_NEVER;

    if (side->ended)
        return next;
    for (unsigned receive = 0; receive < 2; receive++) {
        if (side->held_until[receive] && side->held_until[receive] <= rf_now(side->world->run)) {
            side->held_until[receive] = 0;
            roce_uverbs_resume(side->uverbs);
            rf_vb_note_activity(side);
        }
    }
    roce_uverbs_publish(side->uverbs);
    for (unsigned receive = 0; receive < 2; receive++) {
        if (side->held_until[receive] && side->held_until[receive] < next)
            next = side->held_until[receive];
    }
    return next;
}

static int admit(void *context, const char *call)
{
    struct rf_vb_side *side = context;

    side->world->running->command = call;
    return rf_vb_admit(side, call);
}

void rf_vb_device_create(struct rf_vb_side *side)
{
    static const struct roce_uverbs_host hooks = {
        .open_channel = open_file,
        .set_ready = set_ready,
        .map = map,
        .unmap = unmap,
        .read_user = read_user,
        .write_user = write_user,
        .admit = admit,
        .created = created,
        .destroyed = destroyed,
        .misuse = rf_vb_report_misuse,
        .read_registered = read_registered,
        .checked_bytes = CHECKED_BYTES,
        .hold = hold,
        .rewrite = rf_vb_rewrite,
    };
    struct rf_run *run = side->world->run;
    struct roce_device *device = rf_device(run, side->node);

    side->choices = rf_scratch(run, sizeof(*side->choices));
    side->choices->side = side;
    if (roce_pd_alloc(device, &side->device_pd) ||
        roce_uverbs_create(rf_engine(run, side->node), device, &hooks, side, &side->uverbs))
        rf_fatal("the workload's device cannot be made");
    side->profile = *rf_vb_profile();
    roce_uverbs_set_profile(side->uverbs, &side->profile);
}

void rf_vb_device_destroy(struct rf_vb_side *side)
{
    rf_vb_learn_extent(side);
    roce_uverbs_destroy(side->uverbs);
    side->uverbs = NULL;
    if (roce_pd_dealloc(side->device_pd))
        rf_fatal("the workload's device cannot be given back");
}
