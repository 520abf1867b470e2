# The VM has no sanitizer's run-time.
shared_module(
  'DetourPlugin',
  'detour.c',
  name_prefix: '',
  c_args: plugin_flags,
  include_directories: root_include,
  gnu_symbol_visibility: 'hidden',
  override_options: ['b_sanitize=none', 'debug=true', 'optimization=2'],
)

shared_module(
  'odd-threads',
  'odd_threads.c',
  dependencies: [dependency('dl'), dependency('threads')],
  override_options: ['b_sanitize=none'],
)
