#include "common/socket_owner.h"

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/tcp.h>
#include <string.h>
#include <unistd.h>

static void set_end(const InetAddress *address, __be32 *host, __be16 *port)
{
    if (address->any.sa_family == AF_INET6) {
        memcpy(host, &address->v6.sin6_addr, sizeof address->v6.sin6_addr);
        *port = address->v6.sin6_port;
    } else {
        *host = address->v4.sin_addr.s_addr;
        *port = address->v4.sin_port;
    }
}

bool socket_owner(const InetAddress *own, const InetAddress *peer, uid_t *user)
{
    struct {
        struct nlmsghdr head;
        struct inet_diag_req_v2 body;
    } question = {{.nlmsg_len = sizeof question, .nlmsg_type = SOCK_DIAG_BY_FAMILY, .nlmsg_flags = NLM_F_REQUEST},
                  {.sdiag_family = own->any.sa_family,
                   .sdiag_protocol = IPPROTO_TCP,
                   .id.idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}}};
    set_end(own, question.body.id.idiag_src, &question.body.id.idiag_sport);
    if (peer)
        set_end(peer, question.body.id.idiag_dst, &question.body.id.idiag_dport);

    struct {
        struct nlmsghdr head;
        struct inet_diag_msg body;
    } answer = {0};
    int kernel = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_SOCK_DIAG);
    if (kernel < 0)
        return false;
    bool answered = send(kernel, &question, sizeof question, 0) == sizeof question &&
                    recv(kernel, &answer, sizeof answer, 0) == sizeof answer &&
                    answer.head.nlmsg_type == SOCK_DIAG_BY_FAMILY;
    close(kernel);
    *user = answer.body.idiag_uid;
    /* A socket that was closed has no inode, and claims to be root's. And where there is no such connection, the kernel
     * describes a listener at that address instead. */
    return answered && answer.body.idiag_inode != 0 && (answer.body.idiag_state == TCP_LISTEN) == !peer;
}
