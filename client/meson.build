client_sources = files(
  'api.c',
  'arguments.c',
  'caller.c',
  'commands/list.c',
  'commands/record.c',
  'commands/status.c',
  'connection.c',
  'export.c',
  'help.c',
  'json.c',
  'launch.c',
  'main.c',
  'output.c',
  'private_daemon.c',
  'query.c',
  'recording.c',
  'signals.c',
  'table.c',
  'target.c',
)

st_spyctl = executable(
  'st-spyctl',
  client_sources,
  dependencies: [
    profile_dep,
    dependency('libcjson'),
    dependency('libcurl', version: '>= 7.84'),
    dependency('zlib'),
  ],
  install: true,
)
