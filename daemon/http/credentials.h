/* The token file, and the certificate with its key. Only the loop thread uses this. */
#pragma once

#include "daemon/queue/queue.h"

#include <gnutls/abstract.h>

/* Reads them all. Whatever cannot be read stays as it was; a token file without a token revokes them all. */
Status credentials_load(void);
void credentials_close(void);

/* Whether a file has changed since it was read, and has then been left alone for a moment. */
bool credentials_have_changed(void);

/* NULL if it is not one of the daemon's. The time taken tells nothing of the tokens. */
Space *credentials_space_of(const char *token, size_t length);

/* GnuTLS calls this in each handshake, so a new certificate is served at once. */
gnutls_certificate_retrieve_function3 credentials_give_certificate;
