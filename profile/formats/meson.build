# The flamegraph's style and script become string literals. Meson configures again when one of the files changes.
drawer = meson.project_source_root() / 'web/flamegraph'
flamegraph_sources = {
  'FLAMEGRAPH_CSS': [drawer / 'frames.css', 'flamegraph.css'],
  'FLAMEGRAPH_JS': [drawer / 'names.js', drawer / 'colours.js', drawer / 'layout.js', drawer / 'search.js', drawer / 'drawer.js', 'flamegraph.js'],
}
flamegraph_assets = configuration_data()
foreach macro, sources : flamegraph_sources
  text = ''
  foreach file : sources
    text += import('fs').read(file)
  endforeach
  # A script in an SVG cannot be a module, so the modules share one scope.
  text = text.replace('\nimport ', '\n// import ').replace('\nexport ', '\n')
  assert(not text.contains(']]>'), macro + ' would end its CDATA section early')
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
