/* One function for each kind of step, under its name in the schema. */
#ifndef RF_PROGRAM_STEPS_H
#define RF_PROGRAM_STEPS_H

#include "program/app.h"

/* When a step may run in the middle of something else. */
enum rf_nesting {
    RF_NEVER_NESTED,
    RF_IN_TASKS, /* it may destroy or change what a call of the application is using */
    RF_ANYWHERE,
};

/* STEP(its case, its field, its message, its nesting) */
#define RF_STEPS(STEP)                                                                             \
    STEP(POST_SEND, post_send, PostSend, RF_ANYWHERE)                                              \
    STEP(POST_RECV, post_recv, PostRecv, RF_ANYWHERE)                                              \
    STEP(PLUGIN, plugin, PluginStep, RF_ANYWHERE)                                                  \
    STEP(PEER_REQUEST, peer_request, PeerRequest, RF_ANYWHERE)                                     \
    STEP(PEER_RESPONSE, peer_response, PeerResponse, RF_ANYWHERE)                                  \
    STEP(PEER_RESEND, peer_resend, PeerResend, RF_ANYWHERE)                                        \
    STEP(PEER_DATAGRAM, peer_datagram, PeerDatagram, RF_ANYWHERE)                                  \
    STEP(PEER_CNP, peer_cnp, PeerCnp, RF_ANYWHERE)                                                 \
    STEP(PEER_RAW, peer_raw, PeerRaw, RF_ANYWHERE)                                                 \
    STEP(WAIT, wait, Wait, RF_NEVER_NESTED)                                                        \
    STEP(LINK_FAULT, link_fault, LinkFault, RF_ANYWHERE)                                           \
    STEP(LINK_RATES, link_rates, LinkRates, RF_ANYWHERE)                                           \
    STEP(LINK_STATE, link_state, LinkState, RF_ANYWHERE)                                           \
    STEP(SCHEDULE, schedule, Schedule, RF_ANYWHERE)                                                \
    STEP(PREEMPT, preempt, Preempt, RF_ANYWHERE)                                                   \
    STEP(FAIL, fail, Fail, RF_ANYWHERE)                                                            \
    STEP(CREATE_ENGINE, create_engine, CreateEngine, RF_ANYWHERE)                                  \
    STEP(ADD_DEVICE, add_device, AddDevice, RF_IN_TASKS)                                           \
    STEP(REMOVE_DEVICE, remove_device, RemoveDevice, RF_IN_TASKS)                                  \
    STEP(ALLOC_PD, alloc_pd, AllocPd, RF_ANYWHERE)                                                 \
    STEP(DEALLOC_PD, dealloc_pd, DeallocPd, RF_IN_TASKS)                                           \
    STEP(REGISTER_MR, register_mr, RegisterMr, RF_ANYWHERE)                                        \
    STEP(REREGISTER_MR, reregister_mr, ReregisterMr, RF_IN_TASKS)                                  \
    STEP(MAP_PAGES, map_pages, MapPages, RF_IN_TASKS)                                              \
    STEP(DEREGISTER_MR, deregister_mr, DeregisterMr, RF_IN_TASKS)                                  \
    STEP(ALLOC_MW, alloc_mw, AllocMw, RF_ANYWHERE)                                                 \
    STEP(DEALLOC_MW, dealloc_mw, DeallocMw, RF_IN_TASKS)                                           \
    STEP(WRITE_MEMORY, write_memory, WriteMemory, RF_IN_TASKS)                                     \
    STEP(FREE_MEMORY, free_memory, FreeMemory, RF_IN_TASKS)                                        \
    STEP(CREATE_CQ, create_cq, CreateCq, RF_ANYWHERE)                                              \
    STEP(RESIZE_CQ, resize_cq, ResizeCq, RF_ANYWHERE)                                              \
    STEP(ARM_CQ, arm_cq, ArmCq, RF_ANYWHERE)                                                       \
    STEP(POLL_CQ, poll_cq, PollCq, RF_ANYWHERE)                                                    \
    STEP(DESTROY_CQ, destroy_cq, DestroyCq, RF_IN_TASKS)                                           \
    STEP(CREATE_SRQ, create_srq, CreateSrq, RF_ANYWHERE)                                           \
    STEP(MODIFY_SRQ, modify_srq, ModifySrq, RF_IN_TASKS)                                           \
    STEP(DESTROY_SRQ, destroy_srq, DestroySrq, RF_IN_TASKS)                                        \
    STEP(CREATE_AH, create_ah, CreateAh, RF_ANYWHERE)                                              \
    STEP(DESTROY_AH, destroy_ah, DestroyAh, RF_IN_TASKS)                                           \
    STEP(CREATE_PAIR, create_pair, Pair, RF_ANYWHERE)                                              \
    STEP(CREATE_QP, create_qp, CreateQp, RF_ANYWHERE)                                              \
    STEP(CONNECT_QP, connect_qp, ConnectQp, RF_IN_TASKS)                                           \
    STEP(MODIFY_QP, modify_qp, ModifyQp, RF_IN_TASKS)                                              \
    STEP(DRAIN_QP, drain_qp, DrainQp, RF_IN_TASKS)                                                 \
    STEP(DESTROY_QP, destroy_qp, DestroyQp, RF_IN_TASKS)                                           \
    STEP(ATTACH_QP, attach_qp, Multicast, RF_ANYWHERE)                                             \
    STEP(DETACH_QP, detach_qp, Multicast, RF_ANYWHERE)                                             \
    STEP(QUERY, query, Query, RF_ANYWHERE)                                                         \
    STEP(CM_OPEN, cm_open, CmOpen, RF_IN_TASKS)                                                    \
    STEP(PEER_CM, peer_cm, PeerCm, RF_ANYWHERE)                                                    \
    STEP(CM_CREATE_ID, cm_create_id, CmCreateId, RF_ANYWHERE)                                      \
    STEP(CM_DESTROY_ID, cm_destroy_id, CmCall, RF_IN_TASKS)                                        \
    STEP(CM_SET_OPTION, cm_set_option, CmSetOption, RF_IN_TASKS)                                   \
    STEP(CM_BIND, cm_bind, CmBind, RF_IN_TASKS)                                                    \
    STEP(CM_LISTEN, cm_listen, CmListen, RF_IN_TASKS)                                              \
    STEP(CM_RESOLVE_ADDR, cm_resolve_addr, CmResolveAddr, RF_IN_TASKS)                             \
    STEP(CM_RESOLVE_ROUTE, cm_resolve_route, CmCall, RF_IN_TASKS)                                  \
    STEP(CM_CONNECT, cm_connect, CmOffering, RF_IN_TASKS)                                          \
    STEP(CM_ACCEPT, cm_accept, CmOffering, RF_IN_TASKS)                                            \
    STEP(CM_REJECT, cm_reject, CmReject, RF_IN_TASKS)                                              \
    STEP(CM_ESTABLISH, cm_establish, CmCall, RF_IN_TASKS)                                          \
    STEP(CM_NOTIFY, cm_notify, CmCall, RF_IN_TASKS)                                                \
    STEP(CM_DISCONNECT, cm_disconnect, CmCall, RF_IN_TASKS)                                        \
    STEP(CM_LEAVE_BACKLOG, cm_leave_backlog, CmCall, RF_IN_TASKS)                                  \
    STEP(CM_ATTACH_QP, cm_attach_qp, CmAttachQp, RF_IN_TASKS)                                      \
    STEP(CM_DETACH_QP, cm_detach_qp, CmCall, RF_IN_TASKS)                                          \
    STEP(CM_MOVE_QP, cm_move_qp, CmMoveQp, RF_IN_TASKS)                                            \
    STEP(CM_JOIN, cm_join, CmGroup, RF_IN_TASKS)                                                   \
    STEP(CM_LEAVE, cm_leave, CmGroup, RF_IN_TASKS)                                                 \
    STEP(CM_LIST, cm_list, CmList, RF_ANYWHERE)

#define RF_DECLARE_STEP(label, field, message, nesting)                                            \
    void rf_do_##field(struct rf_app *app, const Rocefuzz__##message *step);
RF_STEPS(RF_DECLARE_STEP)
#undef RF_DECLARE_STEP

#endif
