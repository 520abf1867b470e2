# Built as plugins are in the field: optimized, and without frame pointers. The VM has no sanitizer's run-time.
plugin_flags = ['-fomit-frame-pointer', '-fno-optimize-sibling-calls']
shared_module(
  'DeepStackPlugin',
  'deep_stack.c',
  'sorter.cpp',
  name_prefix: '',
  c_args: plugin_flags,
  cpp_args: plugin_flags + ['-fno-exceptions'],
  include_directories: root_include,
  gnu_symbol_visibility: 'hidden',
  override_options: ['b_sanitize=none', 'debug=true', 'optimization=2'],
)
