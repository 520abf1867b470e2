openapi = import('fs').read('openapi.json')
openapi_text = configuration_data()
openapi_text.set_quoted('OPENAPI_TEXT', openapi.replace('\\', '\\\\').replace('\n', '\\n'))
configure_file(output: 'openapi_text.h', configuration: openapi_text)

serve_sources = files(
  'acceptor.c',
  'access.c',
  'call_tree_json.c',
  'connections.c',
  'download.c',
  'folders.c',
  'health.c',
  'heap_access.c',
  'json.c',
  'live.c',
  'parameters.c',
  'range.c',
  'reply.c',
  'request.c',
  'routes.c',
  'routes/annotate.c',
  'routes/dump.c',
  'routes/heap.c',
  'routes/heap_holders.c',
  'routes/metrics.c',
  'routes/page.c',
  'routes/pprof.c',
  'routes/pprof_targets.c',
  'routes/profile.c',
  'routes/recordings.c',
  'routes/status.c',
  'routes/timeline.c',
  'routes/tokens.c',
  'routes/top.c',
  'routes/vms.c',
  'server.c',
  'target_parameters.c',
  'tcp.c',
  'tokens.c',
  'top_json.c',
  'unix_socket.c',
)
serve_needs = [
  inspect_dep,
  push_dep,
  record_dep,
  dependency('libmicrohttpd', version: '>= 0.9.74'),
]
serve_dep = declare_dependency(
  link_with: static_library('serve', serve_sources, direction_check, dependencies: serve_needs),
  dependencies: serve_needs,
)
