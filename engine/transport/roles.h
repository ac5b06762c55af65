/* The step functions of a QP's three tasks. Only the scheduler calls them. */
#ifndef ROCE_TRANSPORT_ROLES_H
#define ROCE_TRANSPORT_ROLES_H

#include "base/object.h"

bool roce_requester_step(struct roce_object *object);
bool roce_completer_step(struct roce_object *object);
bool roce_responder_step(struct roce_object *object);

#endif
