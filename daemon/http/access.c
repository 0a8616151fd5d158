#include "daemon/http/access.h"

#include "daemon/store/digest.h"
#include "protocol/formats/cursor.h"
#include "protocol/writer.h"

#include <arpa/inet.h>
#include <errno.h>
#include <gnutls/gnutls.h>
#include <stdio.h>
#include <strings.h>

/* Digests are compared, so that the time taken tells nothing of a token, not even its length. */
static Writer token_digests;

Status access_read_file(const char *flag, const char *path, char **text)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return INVALID("%s %s cannot be read: %s", flag, path, strerror(errno));
    Writer content = {0};
    char block[4096];
    for (size_t got; (got = fread(block, 1, sizeof block, file)) > 0 && content.status == STATUS_OK;)
        writer_bytes(&content, block, got);
    fclose(file);
    writer_bytes(&content, "", 1);
    *text = (char *)content.data;
    return content.status;
}

Status access_load_tokens(void)
{
    if (!config.token_file)
        return STATUS_OK;
    char *text;
    TRY(access_read_file("--token-file", config.token_file, &text));
    Writer digests = {0};
    Cursor cursor, line, token;
    Status status = cursor_over_text(&(Buffer){.data = (uint8_t *)text, .size = strlen(text)}, &cursor);
    while (status == STATUS_OK && cursor_line(&cursor, &line))
        if (cursor_word(&line, &token) && *token.at != '#')
            writer_bytes(&digests, digest_bytes(token.at, cursor_left(&token)).text, DIGEST_DIGITS);
    host_free(text);
    writer_discard(&token_digests); /* also for an empty file, which revokes them all */
    token_digests = digests;
    if (digests.size == 0)
        return INVALID("--token-file %s holds no token; write one on each line, as UTF-8", config.token_file);
    return STATUS_OK;
}

static Status check_token(const char *authorization)
{
    if (!authorization || strncasecmp(authorization, "Bearer ", 7) != 0)
        return FAIL(STATUS_UNAUTHENTICATED,
                    "this daemon needs a token: send `Authorization: Bearer TOKEN`, or set GEOMD_TOKEN");
    const char *token = authorization + 7 + strspn(authorization + 7, " ");
    Digest given = digest_bytes(token, strcspn(token, " "));
    bool known = false;
    for (size_t offset = 0; offset < token_digests.size; offset += DIGEST_DIGITS)
        known |= gnutls_memcmp(token_digests.data + offset, given.text, DIGEST_DIGITS) == 0;
    return known ? STATUS_OK : FAIL(STATUS_UNAUTHENTICATED, "the token is not one of this daemon's");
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

Status access_check(struct MHD_Connection *connection, const Listener *listener, bool is_public)
{
    if (config.token_file)
        return is_public ? STATUS_OK
                         : check_token(MHD_lookup_connection_value(connection, MHD_HEADER_KIND, "Authorization"));
    const char *host = MHD_lookup_connection_value(connection, MHD_HEADER_KIND, "Host");
    const char *origin = MHD_lookup_connection_value(connection, MHD_HEADER_KIND, "Origin");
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
