test(
  'sources',
  executable('test_sources', 'test_sources.c', dependencies: [given_sources_dep, cmocka_dep]),
  suite: 'symbolize',
)
