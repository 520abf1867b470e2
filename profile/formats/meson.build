# The flamegraph's style and script become string literals. Meson configures again when either file changes.
flamegraph_assets = configuration_data()
foreach macro, file : {'FLAMEGRAPH_CSS': 'flamegraph.css', 'FLAMEGRAPH_JS': 'flamegraph.js'}
  text = import('fs').read(file)
  assert(not text.contains(']]>'), file + ' would end its CDATA section early')
  foreach escape : [['\\', '\\\\'], ['"', '\\"'], ['?', '\\?'], ['\n', '\\n']]
    text = text.replace(escape[0], escape[1])
  endforeach
  flamegraph_assets.set(macro, '"' + text + '"')
endforeach
configure_file(output: 'flamegraph_assets.h', configuration: flamegraph_assets)

profile_sources += files(
  'chrometrace.c',
  'cpuprofile.c',
  'firefox.c',
  'firefox_events.c',
  'firefox_tables.c',
  'flamegraph.c',
  'flamegraph_header.c',
  'pprof.c',
  'raw.c',
  'speedscope.c',
)
