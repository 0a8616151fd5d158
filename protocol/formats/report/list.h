/* Documents for people, which are only written. */
#pragma once

#define REPORT_FORMATS(X) X(inspection)
