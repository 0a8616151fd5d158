/* Who may call. Only the loop thread uses this. */
#pragma once

#include "daemon/system/listeners.h"

#include <microhttpd.h>

/* Reads --token-file, if there is one. If that fails, the tokens read before still hold. */
Status access_load_tokens(void);

/* With tokens, a request needs one unless it `is_public`. Without, it must not come from a web page of another site. */
Status access_check(struct MHD_Connection *connection, const Listener *listener, bool is_public);

/* A whole file of the operator's, NUL-ended, for host_free. */
Status access_read_file(const char *flag, const char *path, char **text);
