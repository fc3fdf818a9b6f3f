#include "status.h"

#include <stdarg.h>
#include <stdio.h>

fg_status fg_fail(fg_context *context, fg_status status, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  (void)vsnprintf(context->message, sizeof context->message, format, arguments);
  va_end(arguments);
  return status;
}
