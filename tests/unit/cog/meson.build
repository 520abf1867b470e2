test('names', executable('test_names', 'test_names.c', dependencies: [cog_dep, cmocka_dep]), suite: 'cog')
