/* `hello` waits for one message and prints it, and `hello HOST TEXT` sends one.
 * It has a mistake on purpose, which docs/tutorial.md finds and mends. */
#include <errno.h>
#include <rdma/rdma_cma.h>
#include <rdma/rdma_verbs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define PORT "7471"

enum {
    TEXT_BYTES = 64,
};

struct message {
    struct ibv_mr *mr;
    char text[TEXT_BYTES];
};

static int failed(const char *what)
{
    perror(what);
    return 1;
}

static struct message *new_message(struct rdma_cm_id *id, const char *text)
{
    struct message *message = calloc(1, sizeof(*message));

    if (!message)
        return NULL;
    snprintf(message->text, TEXT_BYTES, "%s", text);
    message->mr = rdma_reg_msgs(id, message->text, TEXT_BYTES);
    if (message->mr)
        return message;
    free(message);
    return NULL;
}

static void free_message(struct message *message)
{
    rdma_dereg_mr(message->mr);
    free(message);
}

static int send_text(struct rdma_cm_id *id, const char *text)
{
    struct message *message = new_message(id, text);
    const char *error = NULL;
    struct ibv_wc wc;

    if (!message)
        return failed("cannot register the message");
    if (rdma_connect(id, NULL) ||
        rdma_post_send(id, NULL, message->text, TEXT_BYTES, message->mr, IBV_SEND_SIGNALED) ||
        rdma_get_send_comp(id, &wc) < 0)
        error = strerror(errno);
    else if (wc.status != IBV_WC_SUCCESS)
        error = ibv_wc_status_str(wc.status);

    rdma_destroy_qp(id);
    free_message(message);
    if (error)
        fprintf(stderr, "cannot send \"%s\": %s\n", message->text, error);
    return error != NULL;
}

static int receive_text(struct rdma_cm_id *id)
{
    struct message *message = new_message(id, "");
    struct ibv_wc wc;

    if (!message)
        return failed("cannot register the message");
    if (rdma_post_recv(id, NULL, message->text, TEXT_BYTES, message->mr) || rdma_accept(id, NULL) ||
        rdma_get_recv_comp(id, &wc) < 0) {
        rdma_destroy_qp(id);
        free_message(message);
        return failed("cannot receive");
    }
    if (wc.status == IBV_WC_SUCCESS)
        printf("%.*s\n", TEXT_BYTES, message->text);
    free_message(message);
    return wc.status != IBV_WC_SUCCESS;
}

static int serve(struct rdma_cm_id *listener)
{
    struct rdma_cm_id *id;

    if (rdma_listen(listener, 1) || rdma_get_request(listener, &id))
        return failed("cannot take a connection");

    int status = receive_text(id);

    rdma_destroy_ep(id);
    return status;
}

int main(int argc, char **argv)
{
    const char *host = argc == 3 ? argv[1] : NULL;
    struct rdma_addrinfo hints = {.ai_flags = host ? 0 : RAI_PASSIVE, .ai_port_space = RDMA_PS_TCP};
    struct ibv_qp_init_attr qp = {
        .cap = {.max_send_wr = 1, .max_recv_wr = 1, .max_send_sge = 1, .max_recv_sge = 1}};
    struct rdma_addrinfo *address;
    struct rdma_cm_id *id;

    if (argc != 1 && !host) {
        fputs("usage: hello [HOST TEXT]\n", stderr);
        return 2;
    }
    if (rdma_getaddrinfo(host, PORT, &hints, &address))
        return failed("cannot look up the address");

    int status = rdma_create_ep(&id, address, NULL, &qp);

    rdma_freeaddrinfo(address);
    if (status)
        return failed("cannot create an endpoint");
    status = host ? send_text(id, argv[2]) : serve(id);
    rdma_destroy_ep(id);
    return status;
}
