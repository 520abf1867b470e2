openapi = import('fs').read('openapi.json')
openapi_text = configuration_data()
openapi_text.set_quoted('OPENAPI_TEXT', openapi.replace('\\', '\\\\').replace('\n', '\\n'))
configure_file(output: 'openapi_text.h', configuration: openapi_text)

serve_sources = files(
  'access.c',
  'call_tree_json.c',
  'connections.c',
  'download.c',
  'folders.c',
  'heap_access.c',
  'json.c',
  'labels.c',
  'live.c',
  'parameters.c',
  'process.c',
  'process_notes.c',
  'quota.c',
  'range.c',
  'recording.c',
  'recordings.c',
  'reply.c',
  'request.c',
  'routes.c',
  'routes/dump.c',
  'routes/heap.c',
  'routes/metrics.c',
  'routes/page.c',
  'routes/pprof.c',
  'routes/profile.c',
  'routes/recordings.c',
  'routes/status.c',
  'routes/timeline.c',
  'routes/tokens.c',
  'routes/top.c',
  'routes/vms.c',
  'selection.c',
  'server.c',
  'target.c',
  'tcp.c',
  'tokens.c',
  'top_counters.c',
  'top_json.c',
  'top_table.c',
  'unix_socket.c',
)
serve_dependencies = [
  push_dep,
  store_dep,
  dependency('gnutls'),
  dependency('libcjson'),
  dependency('libmicrohttpd', version: '>= 0.9.74'),
]
serve_dep = declare_dependency(
  link_with: static_library('serve', serve_sources, dependencies: serve_dependencies),
  dependencies: serve_dependencies,
)
