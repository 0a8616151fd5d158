#include "daemon/http/access.h"

#include "common/socket_owner.h"
#include "daemon/http/credentials.h"

#include <arpa/inet.h>
#include <grp.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

enum { MOST_GROUPS_OF_USER = 4096 };

static struct {
    bool is_group;
    id_t id;
} allowed[MOST_REPEATS];
static int allowed_count;
static bool allows_all;

Status access_open(void)
{
    allows_all = config.insecure;
    for (int i = 0; i < config.allow.count; i++) {
        const char *given = config.allow.values[i], *name = given + (*given == '@');
        const struct passwd *user = name == given ? getpwnam(name) : NULL;
        const struct group *group = name == given ? NULL : getgrnam(name);
        if (strcmp(given, "all") == 0) {
            allows_all = true;
        } else if (user || group || (*name && strspn(name, "0123456789") == strlen(name))) {
            allowed[allowed_count].is_group = name != given;
            allowed[allowed_count++].id = user ? user->pw_uid : group ? group->gr_gid : (id_t)strtoul(name, NULL, 10);
        } else {
            return INVALID("--allow takes USER, @GROUP or all, and this machine has no %s \"%s\"",
                           name == given ? "user" : "group", name);
        }
    }
    return STATUS_OK;
}

static bool find_user(const Connection *connection, uid_t *user)
{
    int socket = connection->descriptor;
    if (connection->listener->is_unix) {
        struct ucred peer = {0};
        bool is_known = getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) == 0;
        *user = peer.uid;
        return is_known;
    }
    InetAddress ours = {0}, theirs = {0};
    return getsockname(socket, &ours.any, &(socklen_t){sizeof ours}) == 0 &&
           getpeername(socket, &theirs.any, &(socklen_t){sizeof theirs}) == 0 && socket_owner(&theirs, &ours, user);
}

static bool is_in_group(uid_t user, gid_t group)
{
    const struct passwd *account = getpwuid(user);
    gid_t groups[MOST_GROUPS_OF_USER];
    int count = MOST_GROUPS_OF_USER;
    if (!account || getgrouplist(account->pw_name, account->pw_gid, groups, &count) < 0)
        return false;
    while (count > 0 && groups[count - 1] != group)
        count--;
    return count > 0;
}

static Status check_user(Connection *connection)
{
    uid_t user;
    if (allows_all || connection->is_of_allowed_user)
        return STATUS_OK;
    if (!find_user(connection, &user))
        return FAIL(STATUS_PERMISSION_DENIED,
                    "the user behind this connection cannot be told; call over a Unix socket, or "
                    "start the daemon with --token-file or with --allow all");
    bool is_allowed = user == 0 || user == geteuid();
    for (int i = 0; i < allowed_count && !is_allowed; i++)
        is_allowed = allowed[i].is_group ? is_in_group(user, allowed[i].id) : user == allowed[i].id;
    connection->is_of_allowed_user = is_allowed;
    return is_allowed
               ? STATUS_OK
               : FAIL(STATUS_PERMISSION_DENIED,
                      "this daemon does not serve the user with uid %u. Its operator can name that user or a group "
                      "in --allow; as installed, the service allows the group geomd-users",
                      user);
}

static Status check_token(const char *authorization, Space **space)
{
    if (strncasecmp(authorization, "Bearer ", 7) != 0)
        return FAIL(STATUS_UNAUTHENTICATED,
                    "this daemon needs a token: send `Authorization: Bearer TOKEN`, or set GEOMD_TOKEN");
    const char *token = authorization + 7 + strspn(authorization + 7, " ");
    *space = credentials_space_of(token, strcspn(token, " "));
    return *space ? STATUS_OK
                  : FAIL(STATUS_UNAUTHENTICATED, "the token is not one of this daemon's%s",
                         strchr(token, ':') ? "; of a line NAME:TOKEN, send only what follows the colon" : "");
}

/* A name that another site could point at this machine is foreign. Addresses and names without a dot cannot be. */
static bool is_own_host(const char *host, const Listener *listener)
{
    char name[256];
    bool bracket = host[0] == '[';
    snprintf(name, sizeof name, "%.*s", (int)strcspn(host + bracket, bracket ? "]" : ":"), host + bracket);
    struct in_addr address;
    bool is_v4 = inet_pton(AF_INET, name, &address) == 1;
    if (!listener->is_loopback)
        return is_v4 || !strchr(name, '.');
    return strcasecmp(name, "localhost") == 0 || strcmp(name, "::1") == 0 ||
           (is_v4 && ntohl(address.s_addr) >> 24 == 127);
}

static Status check_site(const Connection *connection)
{
    const Listener *listener = connection->listener;
    const char *host = MHD_lookup_connection_value(connection->http, MHD_HEADER_KIND, "Host");
    const char *origin = MHD_lookup_connection_value(connection->http, MHD_HEADER_KIND, "Origin");
    if (host && !listener->is_unix && !is_own_host(host, listener))
        return FAIL(STATUS_PERMISSION_DENIED,
                    "the Host \"%.100s\" is not this machine's; to be called by such a name, the "
                    "daemon needs --token-file",
                    host);
    const char *site = origin ? strstr(origin, "://") : NULL;
    if (origin && !(site && host && strcasecmp(site + 3, host) == 0))
        return FAIL(STATUS_PERMISSION_DENIED,
                    "a page from the Origin \"%.100s\" may not call a daemon that has no --token-file", origin);
    return STATUS_OK;
}

Status access_check(Connection *connection, Audience audience, Space **space)
{
    *space = NULL;
    if (config.token_file)
        return audience == FOR_ANYONE ? STATUS_OK : check_token(connection_header(connection, "Authorization"), space);
    TRY(check_site(connection));
    if (audience != FOR_CALLERS)
        return STATUS_OK;
    TRY(check_user(connection));
    return space_named(DEFAULT_SPACE, space);
}

const char *access_shared_origin(const Connection *connection)
{
    const char *origin = config.cors.count ? connection_header(connection, "Origin") : "";
    for (int i = 0; *origin && i < config.cors.count; i++)
        if (strcasecmp(config.cors.values[i], origin) == 0 || strcmp(config.cors.values[i], "*") == 0)
            return origin;
    return NULL;
}
