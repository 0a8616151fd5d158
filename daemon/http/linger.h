/* Closing a socket with unread data resets it, and a client that sends its whole body before it reads would lose an
 * early refusal. So the rest of such a body is read and thrown away, for a few seconds. */
#pragma once

#include <stdbool.h>

/* Keeps a copy of a socket that is about to be closed. */
void linger(int descriptor);

/* Closes those whose time is up, or all. */
void linger_review(bool all);
