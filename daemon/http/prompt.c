#include "daemon/http/prompt.h"

#include "common/host_memory.h"
#include "protocol/handover.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <uv.h>

struct Prompt {
    uv_poll_t poll; /* first, so that the handle leads to its prompt */
    int socket;
    DescriptorsCallback *on_descriptors;
    void *owner;
};

static void on_closed(uv_handle_t *handle)
{
    host_free(handle);
}

void prompt_end(Prompt *prompt)
{
    if (prompt)
        uv_close((uv_handle_t *)&prompt->poll, on_closed);
}

static void on_readable(uv_poll_t *poll, int status, int events)
{
    Prompt *prompt = (Prompt *)poll;
    int descriptors[HANDOVER_MOST_DESCRIPTORS], count = 0;
    _Alignas(struct cmsghdr) char control[CMSG_LEN(sizeof descriptors)]; /* the kernel closes any further ones */
    struct msghdr message = {.msg_iov = &(struct iovec){&(char){0}, 1},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    ssize_t got = recvmsg(prompt->socket, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    if (got < 0 && status == 0 && (errno == EAGAIN || errno == EINTR))
        return;
    for (struct cmsghdr *part = got > 0 ? CMSG_FIRSTHDR(&message) : NULL; part; part = CMSG_NXTHDR(&message, part))
        if (part->cmsg_level == SOL_SOCKET && part->cmsg_type == SCM_RIGHTS) {
            count = (int)((part->cmsg_len - CMSG_LEN(0)) / sizeof(int));
            memcpy(descriptors, CMSG_DATA(part), (size_t)count * sizeof(int));
        }
    prompt_end(prompt);
    prompt->on_descriptors(prompt->owner, descriptors, got > 0 ? count : -1);
}

Status prompt_begin(int socket, DescriptorsCallback *on_descriptors, void *owner, Prompt **prompt)
{
    ssize_t length = (ssize_t)strlen(HANDOVER_PROMPT);
    if (send(socket, HANDOVER_PROMPT, (size_t)length, MSG_DONTWAIT | MSG_NOSIGNAL) != length)
        return FAIL(STATUS_CANCELED, "the client does not read");
    TRY(host_alloc(sizeof **prompt, prompt));
    **prompt = (Prompt){.socket = socket, .on_descriptors = on_descriptors, .owner = owner};
    uv_poll_init(uv_default_loop(), &(*prompt)->poll, socket);
    uv_poll_start(&(*prompt)->poll, UV_READABLE, on_readable);
    return STATUS_OK;
}
