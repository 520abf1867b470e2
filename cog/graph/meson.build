graph_sources = files(
  'addresses.c',
  'confirm.c',
  'dominators.c',
  'frames.c',
  'graph.c',
  'holders.c',
  'links.c',
  'moment.c',
  'reading.c',
  'roots.c',
  'search.c',
  'shapes.c',
  'snapshot.c',
  'steps.c',
)
cog_sources += graph_sources
