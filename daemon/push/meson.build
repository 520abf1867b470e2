# Only libcurl's header: the library is loaded when --push is given (libcurl.h).
push_dependencies = [
  store_dep,
  dependency('dl'),
  dependency('gnutls'),
  dependency('libcjson'),
  dependency('libcurl').partial_dependency(compile_args: true),
]
push_dep = declare_dependency(
  link_with: static_library(
    'push',
    files('cursor.c', 'label_set.c', 'libcurl.c', 'message.c', 'parts.c', 'push.c', 'sender.c'),
    dependencies: push_dependencies,
  ),
  dependencies: push_dependencies,
)
