push_sources = files(
  'courier.c',
  'cursor.c',
  'label_set.c',
  'ledger.c',
  'lessons.c',
  'libcurl.c',
  'message.c',
  'parts.c',
  'push.c',
  'scraped.c',
  'sender.c',
  'series.c',
  'services.c',
)
push_needs = [
  engine_dep,
  store_dep,
  dependency('dl'),
  dependency('gnutls'),
  dependency('libcjson'),
  # Only the header: the library is loaded when --push is given (libcurl.h).
  dependency('libcurl').partial_dependency(compile_args: true),
]
push_dep = declare_dependency(
  link_with: static_library('push', push_sources, direction_check, dependencies: push_needs),
  dependencies: push_needs,
)
